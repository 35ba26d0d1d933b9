// The ways in which labelled images lie on disk. Each reader returns nothing if the files are not in its layout.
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
  const ImagesConfig& options;
  const DataRequest& request;
  ImageReading images;
  Listing& listing;  ///< For what cannot be read, and the name of the column of groups.
};

/// [split/]class/**/image; without labels, images anywhere.
std::vector<Entry> read_class_folders(const Root& root);

/// train.csv, valid.csv and the like, or one table.
std::vector<Entry> read_tables(const Root& root);

/// The same for images that are not in class folders: any table that lists them, if only by an `id`.
std::vector<Entry> read_any_tables(const Root& root);

/// Many images in each of a few files.
std::vector<Entry> read_tar_shards(const Root& root);
std::vector<Entry> read_lmdb_shards(const Root& root);
std::vector<Entry> read_tfrecord_shards(const Root& root);

/// Pairs of image and label arrays.
std::vector<Entry> read_idx_pairs(const Root& root);
std::vector<Entry> read_npy_pairs(const Root& root);

/// CIFAR-10 and CIFAR-100, in their binary or their Python version.
std::vector<Entry> read_cifar(const Root& root);

/// An entry for each row of `images`, named after `file`. `labels` is empty, or has an integer for each.
std::vector<Entry> array_entries(const File& file, std::optional<Split> split, const Tensor& images,
                                 const std::vector<int64_t>& labels);

/// If no entry has a split yet, gives each the one whose text file lists it.
void apply_split_lists(const Root& root, std::vector<Entry>& entries);

/// The entries under a root, in the layout that the options name or else the first that fits. Never empty.
std::vector<Entry> read_entries(const Root& root);

}  // namespace lockstep::classification
