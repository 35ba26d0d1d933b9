// Finds the arrays under a path, and sorts them into blocks. A block is a set of arrays with a row for each of the same
// samples: the .npy files of one folder, or the arrays of one .npz or .safetensors file. Names such as x_train and
// x_test make a block for each split.
#pragma once

#include "data/dataset.h"
#include "formats/arrays.h"

namespace lockstep::custom {

struct Block {
  std::string name;  ///< Within the root, and ending in a slash unless it is empty.
  std::optional<Split> split;
  std::map<std::string, Array> arrays;  ///< By field.
};

/// `fields` are the names that the model reads. An array gets one of them if its own differs only in case.
std::vector<Block> find_blocks(const fs::path& root, const std::vector<std::string>& fields);

/// Some training samples, evenly spread, for `lockstep.fit` to export a model on. Real numbers become float32,
/// unless they are float64, and whole numbers int64, unless they are bytes. Without `fields`, they are taken to be the
/// arrays that are not named after a split.
TensorMap read_examples(const fs::path& root, std::vector<std::string> fields);

}  // namespace lockstep::custom
