// Reads IDX (MNIST) and .npy files, in which an array of images lies beside an array of labels with a matching name.
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "data/images/image_arrays.h"
#include "formats/archive.h"
#include "formats/arrays.h"
#include "tasks/classification/layouts/layouts.h"

namespace lockstep::classification {
namespace {

struct ArrayFormat {
  bool (*matches_name)(const std::string& lower_case_name);
  Array (*parse)(std::string_view);
};

struct ArrayPair {
  std::optional<File> images, labels;
  std::optional<Split> split;
};

/// Two files are a pair if their names agree but for one word that says which holds what: x_train.npy and y_train.npy.
std::map<std::string, ArrayPair> find_pairs(const std::vector<File>& files, const ArrayFormat& format) {
  static const std::set<std::string> kImages{"images", "image", "imgs", "img", "x", "data", "inputs"};
  static const std::set<std::string> kLabels{"labels", "label", "lab", "y", "targets", "target"};
  static const std::set<std::string> kEndings{"idx1", "idx3", "idx", "ubyte", "gz", "npy"};

  std::map<std::string, ArrayPair> pairs;
  for (const File& file : files) {
    const fs::path path = lowercase(file.name);
    if (!format.matches_name(path.filename().string())) continue;

    // The words that are left once these are removed are the key that the two files of a pair share.
    auto words = split_words(path.filename().string(), "-_. ");
    std::erase_if(words, [](const std::string& word) { return kEndings.contains(word); });
    const size_t label_words = std::erase_if(words, [](const std::string& word) { return kLabels.contains(word); });
    std::erase_if(words, [](const std::string& word) { return kImages.contains(word); });
    const std::string key = fmt::format("{}/{}", path.parent_path().string(), fmt::join(words, " "));

    // A file may lie beside a gzipped copy of itself, which is then ignored.
    ArrayPair& pair = pairs[key];
    std::optional<File>& slot = label_words > 0 ? pair.labels : pair.images;
    if (slot && slot->name + ".gz" != file.name) {
      throw InputError("{} and {} look like the same array; keep one", slot->name, file.name);
    }
    if (!slot) slot = file;
    pair.split = split_in_path(file.name);
  }
  return pairs;
}

/// Converts labels of shape [N], [N, 1] or one-hot [N, classes] to integers.
std::vector<int64_t> as_labels(const Tensor& numbers) {
  Tensor labels = numbers.to(at::kDouble);
  if (labels.dim() == 2 && labels.size(1) > 1) {
    if (!((labels == 0) | (labels == 1)).all().item<bool>() || !(labels.sum(1) == 1).all().item<bool>()) {
      throw InputError("it has {} columns that are not one-hot; each image needs exactly one class", labels.size(1));
    }
    labels = labels.argmax(1);
  }
  if (labels.dim() == 0 || labels.numel() != labels.size(0)) {
    throw InputError("its shape is {}; labels are [count]", numbers.sizes().vec());
  }

  labels = labels.flatten();
  const Tensor bad = ((labels != labels.floor()) | labels.isinf()).nonzero();
  if (bad.numel() > 0) {
    throw InputError("the label in row {} is {}, not a whole number", bad[0].item<int64_t>(),
                     labels[bad[0].item<int64_t>()].item<double>());
  }

  labels = labels.to(at::kLong).contiguous();
  return {labels.const_data_ptr<int64_t>(), labels.const_data_ptr<int64_t>() + labels.numel()};
}

/// The labels of an array, which holds either numbers or texts.
struct LabelArray {
  std::vector<int64_t> numbers;
  std::vector<std::string> texts;
};

LabelArray as_label_array(const Array& array) {
  LabelArray labels{.texts = array.texts};
  if (array.numbers.defined()) labels.numbers = as_labels(array.numbers);
  return labels;
}

std::vector<Entry> read_pair(const Root& root, const ArrayFormat& format, const File& image_file,
                             const ArrayPair& pair) {
  const auto read = [&](const File& file, const auto& convert) {
    const std::string bytes = read_uncompressed(file);
    const bool is_the_root = !fs::is_directory(root.path) && file.holder == root.path;
    return naming(is_the_root ? root.path.string() : file.name, [&] { return convert(format.parse(bytes)); });
  };

  const ImageArray array =
      read(image_file, [&](const Array& stored) { return as_images(stored, root.intensity, root.request.legacy); });
  const Tensor& images = array.pixels;
  const auto entries_with = [&](const std::vector<int64_t>& labels) {
    std::vector<Entry> entries = array_entries(image_file, pair.split, images, labels);
    for (ImageSource& image : entries | std::views::transform(&Entry::image)) {
      image.depth = array.depth;
      image.identity = array.identities[image.row];
    }
    return entries;
  };
  if (!root.request.labelled || !pair.labels) return entries_with({});

  const auto [numbers, texts] = read(*pair.labels, as_label_array);
  const int64_t count = std::ssize(numbers) + std::ssize(texts);
  if (count != images.size(0)) {
    throw InputError("{} has {} but {} has {}", image_file.name, counted(images.size(0), "image"), pair.labels->name,
                     counted(count, "label"));
  }

  auto entries = entries_with(numbers);
  for (size_t row = 0; row < texts.size(); ++row) entries[row].sample.stratum = texts[row];
  return entries;
}

std::vector<File> files_beside(const fs::path& file) {
  std::vector<File> files;
  for (const auto& entry : fs::directory_iterator(fs::absolute(file).parent_path())) {
    files.push_back(File::on_disk(entry.path(), entry.path().filename().string()));
  }
  std::ranges::sort(files, {}, &File::name);
  return files;
}

std::vector<Entry> read_pairs(const Root& root, const ArrayFormat& format) {
  auto pairs = find_pairs(root.files, format);

  // If the root is a single file, its partner lies next to it.
  if (root.request.labelled && pairs.size() == 1 && root.files[0].holder == root.path && !is_archive(root.path)) {
    auto& [key, pair] = *pairs.begin();
    pair = find_pairs(files_beside(root.path), format)[key];
  }

  std::vector<Entry> entries;
  std::vector<std::string> unpaired;  // These are ignored with a warning.
  std::vector<Unread> lost;           // These belong to a split, so they count as unreadable data.
  for (const auto& [key, pair] : pairs) {
    if (pair.images && (pair.labels || !root.request.labelled)) {
      std::ranges::move(read_pair(root, format, *pair.images, pair), std::back_inserter(entries));
    } else if (root.request.labelled) {
      const std::string name = pair.images.value_or(pair.labels.value_or(File{})).name;
      // Competitions give their test images without labels.
      if (pair.split && (pair.split != Split::kTest || pair.labels)) {
        lost.push_back({name, fmt::format("no array of {} lies beside it", pair.labels ? "images" : "labels")});
      } else {
        unpaired.push_back(name);
      }
    }
  }
  if (entries.empty()) return {};

  std::ranges::copy(lost, std::back_inserter(root.listing.unread));
  if (!unpaired.empty()) {
    warn("{}: ignoring {}, with no partner of images or labels", root.path.string(), list_some(unpaired, 4));
  }
  return entries;
}

/// Whether the arrays that `predict` is given are single images. Those are then read like any other image files.
bool holds_single_images(const Root& root) {
  const auto is_array = [](const File& file) { return lowercase(file.name).ends_with(".npy"); };
  const auto first = std::ranges::find_if(root.files, is_array);
  if (root.request.labelled || first == root.files.end() || !first->is_image) return false;
  if (root.options.npy_is_one_image) return *root.options.npy_is_one_image;

  // Three axes are a set of grey images, unless the last is too short for a width or the model takes no grey.
  const std::vector<int64_t> shape = naming(first->name, [&] { return npy_shape(*first); });
  return shape.size() == 2 || (shape.size() == 3 && (shape[2] <= 4 || root.intensity.input_channels() != 3));
}

}  // namespace

std::vector<Entry> read_idx_pairs(const Root& root) {
  const auto is_idx = [](const std::string& name) {
    return name.find("ubyte") != std::string::npos || name.ends_with(".idx");
  };
  return read_pairs(root, {.matches_name = is_idx, .parse = parse_idx});
}

std::vector<Entry> read_npy_pairs(const Root& root) {
  if (holds_single_images(root)) return {};

  const auto is_npy = [](const std::string& name) { return name.ends_with(".npy"); };
  return read_pairs(root, {.matches_name = is_npy, .parse = [](std::string_view bytes) { return parse_npy(bytes); }});
}

}  // namespace lockstep::classification
