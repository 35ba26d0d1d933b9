// Recognises the many names that people give to the training, validation and test splits in files, folders and tables.
#pragma once

#include "data/dataset.h"

namespace lockstep {

/// The split that the whole of `text` names, such as "Train", "valid", "hold-out" or "test_set".
std::optional<Split> split_named(std::string_view text);

/// The split that some words of one file's or folder's name stand for, as in `instances_minival2014.json`.
/// `train_val` is for training, and `train_val_test` names no split.
std::optional<Split> split_in_name(std::string_view name);

/// The split named by the innermost part of `path` that names one.
std::optional<Split> split_in_path(const fs::path& path);

}  // namespace lockstep
