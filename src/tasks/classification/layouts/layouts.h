// The ways in which labelled images lie on disk. Each reader returns nothing if the files are not in its layout.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "data/images/image_set.h"
#include "tasks/classification/images_config.h"

namespace lockstep::classification {

/// What a table says of one of an image's labels.
enum class Mark : uint8_t { kNo, kYes, kUncertain, kUnknown };

struct Entry {
  Sample sample;  ///< Its stratum is the label, as text.
  ImageSource image;
  std::optional<int64_t> number;                                ///< The label, where the file gives it as a number.
  std::shared_ptr<const std::vector<std::string>> label_names;  ///< Null unless it has several labels:
  std::vector<Mark> marks;
};

/// What is being read.
struct Root {
  fs::path path;
  std::vector<File> files;
  bool labelled;
  const ImagesConfig& options;
};

/// [split/]class/**/image; without labels, images anywhere.
std::vector<Entry> read_class_folders(const Root& root);

/// train.csv, valid.csv and the like, or one table.
std::vector<Entry> read_tables(const Root& root);

/// Many images in each of a few files.
std::vector<Entry> read_tar_shards(const Root& root);
std::vector<Entry> read_lmdb_shards(const Root& root);
std::vector<Entry> read_tfrecord_shards(const Root& root);

/// Pairs of image and label arrays.
std::vector<Entry> read_idx_pairs(const Root& root);
std::vector<Entry> read_npy_pairs(const Root& root);

/// CIFAR-10 and CIFAR-100, in their binary or their Python version.
std::vector<Entry> read_cifar(const Root& root);

/// The split that a path names, as in `val/0.tar`, `train-00001-of-01024` or `train_val.csv`: the first in its last
/// part that has one.
std::optional<Split> split_in_name(const fs::path& name);

/// An entry for each row of `images`, named after `file`. `labels` is empty, or has an integer for each.
std::vector<Entry> array_entries(const File& file, Split split, const Tensor& images,
                                 const std::vector<int64_t>& labels);

/// The entries under `path`, in the layout that the options name or else the first that fits. Never empty.
std::vector<Entry> read_entries(const fs::path& path, const ImagesConfig& options, bool labelled);

}  // namespace lockstep::classification
