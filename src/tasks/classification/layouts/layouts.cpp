#include "tasks/classification/layouts/layouts.h"

#include <array>

#include "core/error.h"
#include "core/text.h"

namespace lockstep::classification {

std::vector<Entry> array_entries(const File& file, std::optional<Split> split, const Tensor& images,
                                 const std::vector<int64_t>& labels) {
  std::vector<Entry> entries(images.size(0));
  for (int64_t row = 0; row < images.size(0); ++row) {
    entries[row].sample = {.name = fmt::format("{}[{}]", file.name, row), .split = split};
    entries[row].image = {{}, images, row};
    if (labels.empty()) continue;

    entries[row].number = labels[row];
    entries[row].sample.stratum = std::to_string(labels[row]);
  }
  return entries;
}

std::vector<Entry> read_entries(const Root& root) {
  struct Layout {
    const char* name;
    std::vector<Entry> (*read)(const Root&);
    const char* description;
  };
  // The layouts are tried in this order.
  constexpr std::array<Layout, 8> kLayouts{{
      {"cifar", read_cifar, "data_batch_1 and test_batch, or train, test and meta; with or without .bin"},
      {"idx", read_idx_pairs, "train-images-idx3-ubyte and train-labels-idx1-ubyte, perhaps gzipped"},
      {"npy", read_npy_pairs, "images.npy and labels.npy, or x_train.npy and y_train.npy, or an .npz of them"},
      {"table", read_tables, "train.csv and valid.csv, or labels.csv, with a column 'path' and the labels"},
      {"lmdb", read_lmdb_shards, "data.mdb, or train/data.mdb and val/data.mdb"},
      {"tfrecords", read_tfrecord_shards, "train-00000-of-01024, or train.tfrecord"},
      {"tar", read_tar_shards, "train-000.tar and so on, with 1.jpg and 1.cls or one folder per class in each"},
      {"folders", read_class_folders,
       "one folder per class, such as cats/1.jpg or train/cats/1.jpg (JPEG, PNG, TIFF, WebP, BMP, GIF, PPM, DICOM, "
       ".npy)"},
  }};

  std::string expected;
  for (const auto& [name, read, description] : kLayouts) {
    if (root.options.format != "auto" && root.options.format != name) continue;

    std::vector<Entry> entries = read(root);
    if (!entries.empty()) {
      if (root.request.own && !root.request.legacy) apply_split_lists(root, entries);
      return entries;
    }
    expected += fmt::format("\n  {}: {}", name, description);
  }

  std::vector<std::string> names(root.files.size());
  std::ranges::transform(root.files, names.begin(), &File::name);
  throw InputError("no images found in {}, which holds {}. Expected:{}", root.path.string(),
                   names.empty() ? "no files" : list_some(names, 4), expected);
}

}  // namespace lockstep::classification
