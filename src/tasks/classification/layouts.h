// The ways in which labelled images lie on disk. Each reader returns nothing if the files are not in its layout.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/images/image_set.h"

namespace lockstep::classification {

struct Entry {
  Sample sample;  ///< Its stratum is the label, as text.
  ImageSource image;
  std::optional<int64_t> number;  ///< The label, where the file gives it as a number.
};

/// What is being read.
struct Root {
  fs::path path;
  std::vector<File> files;
  bool labelled;
};

/// [split/]class/**/image; without labels, images anywhere.
std::vector<Entry> read_class_folders(const Root& root);

/// Pairs of image and label arrays.
std::vector<Entry> read_idx_pairs(const Root& root);
std::vector<Entry> read_npy_pairs(const Root& root);

/// CIFAR-10 and CIFAR-100, in their binary or their Python version.
std::vector<Entry> read_cifar(const Root& root);

/// An entry for each row of `images`, named after `file`. `labels` is empty, or has an integer for each.
std::vector<Entry> array_entries(const File& file, Split split, const Tensor& images,
                                 const std::vector<int64_t>& labels);

/// The entries under `path`, in the layout called `format` or else the first that fits. Never empty.
std::vector<Entry> read_entries(const fs::path& path, const std::string& format, bool labelled);

}  // namespace lockstep::classification
