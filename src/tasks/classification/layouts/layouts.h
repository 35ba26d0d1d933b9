// The readers of the layouts in which labelled images lie on disk. `read_entries` tries them in turn, and each returns
// nothing if the files are not in its layout.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "data/data_request.h"
#include "data/images/image_set.h"
#include "data/split_names.h"
#include "tasks/classification/images_config.h"

namespace lockstep::classification {

/// What a table says of one of an image's labels.
enum class Mark : uint8_t { kNo, kYes, kUncertain, kUnknown };

/// One image and its labels, as a reader found them.
struct Entry {
  Sample sample;  ///< Its stratum is the label, as text.
  ImageSource image;
  std::optional<int64_t> number;  ///< The label, where the file gives it as a number.

  // Only multi-label data has these: the names of the labels, and one mark per name.
  std::shared_ptr<const std::vector<std::string>> label_names;
  std::vector<Mark> marks;
};

/// One of the paths in `data.path`, with its files and all that a reader needs to read them.
struct Root {
  fs::path path;
  std::vector<File> files;
  const ImagesConfig& options;
  const DataRequest& request;
  const IntensityConfig& intensity;
  Listing& listing;  ///< Receives what cannot be read, and the name of the column of groups.
};

/// Reads [split/]class/**/image. Without labels, the images may lie anywhere.
std::vector<Entry> read_class_folders(const Root& root);

/// Reads train.csv, valid.csv and the like, or a single table.
std::vector<Entry> read_tables(const Root& root);

/// Like `read_tables`, for images that are not in class folders: accepts any table that lists them, if only by an `id`.
std::vector<Entry> read_any_tables(const Root& root);

/// These read shards, which are a few large files with many images in each.
std::vector<Entry> read_tar_shards(const Root& root);
std::vector<Entry> read_lmdb_shards(const Root& root);
std::vector<Entry> read_tfrecord_shards(const Root& root);

/// These read pairs of an image array and a label array.
std::vector<Entry> read_idx_pairs(const Root& root);
std::vector<Entry> read_npy_pairs(const Root& root);

/// Reads CIFAR-10 and CIFAR-100, in their binary or their Python version.
std::vector<Entry> read_cifar(const Root& root);

/// Returns one entry per row of `images`, named after `file`. `labels` is empty, or has one integer per row.
std::vector<Entry> array_entries(const File& file, std::optional<Split> split, const Tensor& images,
                                 const std::vector<int64_t>& labels);

/// If no entry has a split yet, takes the splits from text files that list the images, such as `train.txt`.
void apply_split_lists(const Root& root, std::vector<Entry>& entries);

/// Reads a root in the layout that `data.format` names, or else in the first that fits. Throws if it has no images.
std::vector<Entry> read_entries(const Root& root);

}  // namespace lockstep::classification
