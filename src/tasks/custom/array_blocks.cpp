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
  const auto found = std::ranges::find(fields, lowercase(name), [](const std::string& field) { return lowercase(field); });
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

  for (const Key& parts : {Key{key.substr(0, last), key.substr(last + 1)}, Key{key.substr(first + 1), key.substr(0, first)}}) {
    if (split_named(parts.split_word)) return {field_called(parts.field, fields).value_or(parts.field), parts.split_word};
  }
  return {key};
}

}  // namespace

std::vector<Block> find_blocks(const fs::path& root, const std::vector<std::string>& fields) {
  std::vector<Found> found;
  collect(list_files(root), /*outer=*/"", found);
  if (found.empty()) {
    throw InputError("{} has no arrays; give a folder of .npy files, or .npz or .safetensors files, with the fields {}",
                     root.string(), list_some(fields, 12));
  }

  std::map<std::string, Block> blocks;
  for (Found& each : found) {
    const auto [field, split_word] = read_key(each.key, fields);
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

}  // namespace lockstep::custom
