#include "tasks/custom/array_blocks.h"

#include "core/error.h"
#include "core/text.h"
#include "data/split_names.h"
#include "formats/mapped_arrays.h"

namespace lockstep::custom {
namespace {

/// An array, the folder or file that it lies in, and its name there.
struct Found {
  std::string container, key;
  Array array;
};

/// `outer` is the name of the .npz file that `files` are the members of, if they are.
void collect(const std::vector<File>& files, const std::string& outer, std::vector<Found>& found) {
  for (const File& file : files) {
    const fs::path name = file.name;
    const std::string extension = lowercase(name.extension().string());
    if (extension == ".npz" && outer.empty() && file.offset == 0) collect(list_files(file.holder), file.name, found);
    if (extension != ".npy" && extension != ".safetensors") continue;

    for (auto& [key, array] : naming((outer / name).string(), [&] { return map_arrays(file); })) {
      if (extension == ".npy") {
        found.push_back({outer.empty() ? name.parent_path().string() : outer, name.stem().string(), std::move(array)});
      } else {
        found.push_back({file.name, key, std::move(array)});
      }
    }
  }
}

std::optional<std::string> field_called(const std::string& name, const std::vector<std::string>& fields) {
  if (std::ranges::count(fields, name) > 0) return name;
  const auto found =
      std::ranges::find(fields, lowercase(name), [](const std::string& field) { return lowercase(field); });
  return found == fields.end() ? std::nullopt : std::optional(*found);
}

struct Key {
  std::string field, split_word;
};

/// Takes a split's name off the start or the end of a key such as "x_train".
Key read_key(const std::string& key, const std::vector<std::string>& fields) {
  if (const auto field = field_called(key, fields)) return {*field};

  constexpr const char* kSeparators = "_-. ";
  const size_t first = key.find_first_of(kSeparators), last = key.find_last_of(kSeparators);
  if (first == std::string::npos) return {key};

  for (const Key& parts :
       {Key{key.substr(0, last), key.substr(last + 1)}, Key{key.substr(first + 1), key.substr(0, first)}}) {
    if (split_named(parts.split_word))
      return {field_called(parts.field, fields).value_or(parts.field), parts.split_word};
  }
  return {key};
}

}  // namespace

std::vector<Block> find_blocks(const fs::path& root, const std::vector<std::string>& fields) {
  std::vector<Found> found;
  collect(list_files(root), /*outer=*/"", found);
  if (found.empty()) {
    throw InputError("{} has no arrays; give a folder with a .npy file for each field, or .npz or .safetensors files",
                     root.string());
  }

  std::set<std::string> have_plain_fields;
  for (const Found& each : found) {
    if (field_called(each.key, fields)) have_plain_fields.insert(each.container);
  }

  std::map<std::string, Block> blocks;
  for (Found& each : found) {
    // Beside an array called x, x_test is of another split, but test_score is only another array.
    auto [field, split_word] = read_key(each.key, fields);
    if (have_plain_fields.contains(each.container) && !field_called(field, fields)) {
      field = each.key;
      split_word.clear();
    }
    const std::string name = (fs::path(each.container) / split_word / "").string();

    Block& block = blocks[name];
    block.name = name;
    block.split = split_word.empty() ? split_in_path(each.container) : split_named(split_word);
    if (!block.arrays.emplace(field, std::move(each.array)).second)
      throw InputError("{} has two arrays for the field {}; keep one", (root / each.container).string(), field);
  }

  const auto values = blocks | std::views::values;
  return {values.begin(), values.end()};
}

TensorMap read_examples(const fs::path& root, std::vector<std::string> fields) {
  constexpr int64_t kExamples = 48;
  if (fields.empty()) {
    std::vector<Found> found;
    collect(list_files(root), /*outer=*/"", found);
    for (const Found& each : found) {
      if (read_key(each.key, {}).split_word.empty()) fields.push_back(each.key);
    }
  }

  const std::vector<Block> blocks = find_blocks(root, fields);
  const auto training = std::ranges::find(blocks, Split::kTrain, &Block::split);

  TensorMap examples;
  for (const auto& [name, array] : (training == blocks.end() ? blocks[0] : *training).arrays) {
    const Tensor& all = array.numbers;
    if (!all.defined() || all.dim() == 0 || all.size(0) == 0) continue;

    at::ScalarType type = all.is_floating_point() ? at::kFloat : at::kLong;
    if (std::set{at::kBool, at::kByte, at::kDouble}.contains(all.scalar_type())) type = all.scalar_type();

    std::vector<Tensor> rows;
    const int64_t count = std::min(kExamples, all.size(0));
    rows.reserve(count);
    for (int64_t i = 0; i < count; ++i) rows.push_back(all[i * all.size(0) / count].to(type));
    examples[name] = at::stack(rows);
  }

  if (examples.empty()) throw InputError("{} has no array of numbers", root.string());
  return examples;
}

}  // namespace lockstep::custom
