// Reads CIFAR-10 and CIFAR-100 as they are published, in the binary or in the Python (pickle) version.
#include <algorithm>
#include <regex>

#include "core/error.h"
#include "core/text.h"
#include "formats/arrays.h"
#include "formats/pickle.h"
#include "tasks/classification/layouts/layouts.h"

namespace lockstep::classification {
namespace {

constexpr int64_t kCifarSide = 32;
constexpr int64_t kCifarPixels = 3 * kCifarSide * kCifarSide;

struct CifarBatch {
  Tensor pixels;  ///< [N, 3072]: the red plane, the green and the blue.
  std::vector<int64_t> labels;
};

/// Each record is a label byte and then the pixels. CIFAR-100 has two label bytes, the coarse and then the fine one.
CifarBatch parse_binary_batch(std::string_view bytes, int64_t label_bytes) {
  const int64_t record = label_bytes + kCifarPixels;
  const int64_t count = (std::ssize(bytes) + record - 1) / record;  // Rounded up, so that a cut file is an error.
  const Tensor records = tensor_from_bytes(bytes, {count, record}, at::kByte);

  CifarBatch batch{.pixels = records.slice(/*dim=*/1, /*start=*/label_bytes)};
  for (int64_t row = 0; row < records.size(0); ++row) {
    batch.labels.push_back(static_cast<uint8_t>(bytes[row * record + label_bytes - 1]));
  }
  return batch;
}

const PickleNode& either_entry(const Pickle& pickle, const char* key, const char* other_key) {
  const PickleNode* node = pickle.root().find(key);
  if (node == nullptr) node = pickle.root().find(other_key);
  if (node == nullptr) throw InputError("it has no '{}', so it is not CIFAR's", key);
  return *node;
}

CifarBatch parse_python_batch(std::string_view bytes) {
  const Pickle pickle(bytes);
  CifarBatch batch;
  for (const PickleNode* label : either_entry(pickle, "labels", "fine_labels").items) {
    batch.labels.push_back(label->integer);
  }

  // The state of a pickled NumPy array is (version, shape, type, column-major, bytes). Protocol 5 passes the bytes as
  // an argument instead.
  const PickleNode& array = either_entry(pickle, "data", "data");
  const bool has_state = array.items.size() > 2;
  if (has_state && array.at(2).at(3).integer != 0) throw InputError("its pixels are in column-major order");
  const PickleNode& pixels = has_state ? array.at(2).at(4) : array.at(1).at(0);
  batch.pixels = tensor_from_bytes(pixels.bytes, {std::ssize(batch.labels), kCifarPixels}, at::kByte);
  return batch;
}

std::vector<std::string> parse_pickled_names(std::string_view bytes) {
  const Pickle pickle(bytes);
  std::vector<std::string> names;
  for (const PickleNode* item : either_entry(pickle, "label_names", "fine_label_names").items) {
    names.emplace_back(item->bytes);
  }
  return names;
}

/// Returns the names of the classes, or nothing if the dataset has no file of names.
std::vector<std::string> read_class_names(const std::vector<File>& files) {
  for (const File& file : files) {
    const std::string name = fs::path(file.name).filename().string();
    if (name == "batches.meta.txt" || name == "fine_label_names.txt") return split_words(file.read(), "\r\n");
    if (name == "batches.meta" || name == "meta") {
      const std::string bytes = file.read();
      return naming(file.name, [&] { return parse_pickled_names(bytes); });
    }
  }
  return {};
}

/// Appends the images of one batch file to `entries`. `names` is empty if the set does not name its classes.
void add_batch(const File& file, bool is_binary, int64_t label_bytes, const std::vector<std::string>& names,
               std::vector<Entry>& entries) {
  const std::string bytes = file.read();
  const auto [pixels, labels] =
      naming(file.name, [&] { return is_binary ? parse_binary_batch(bytes, label_bytes) : parse_python_batch(bytes); });
  const Split split = fs::path(file.name).filename().string().starts_with("test") ? Split::kTest : Split::kTrain;
  const Tensor images = pixels.unflatten(1, {3, kCifarSide, kCifarSide}).permute({0, 2, 3, 1}).contiguous();

  for (Entry& entry : array_entries(file, split, images, labels)) {
    const int64_t label = labels[entry.image.row];
    if (!names.empty() && (label < 0 || label >= std::ssize(names))) {
      throw InputError("{} has the label {}, but the set names only {} classes", entry.sample.name, label,
                       names.size());
    }
    if (!names.empty()) entry.sample.stratum = names[label];
    entries.push_back(std::move(entry));
  }
}

}  // namespace

std::vector<Entry> read_cifar(const Root& root) {
  // The first group matches the names of CIFAR-10's files, and the second the ending of the binary version.
  static const std::regex kBatchName(R"((?:.*/)?(?:(data_batch_\d+|test_batch)|train|test)(\.bin)?)");

  std::vector<Entry> entries;
  std::optional<std::vector<std::string>> names;
  for (const File& file : root.files) {
    std::smatch match;
    if (!std::regex_match(file.name, match, kBatchName)) continue;
    if (!names) names = read_class_names(root.files);

    const bool is_binary = match[2].matched;
    const int64_t label_bytes = match[1].matched ? 1 : 2;
    add_batch(file, is_binary, label_bytes, *names, entries);
  }
  return entries;
}

}  // namespace lockstep::classification
