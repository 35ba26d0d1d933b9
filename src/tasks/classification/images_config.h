// The keys under `data` that say how labelled images lie on disk, and what their labels are.
#pragma once

#include "core/config/section.h"

namespace lockstep::classification {

struct ImagesConfig : Section {
  using Section::Section;

  std::string format = option<std::string>(
      "format", "auto", one_of({"auto", "folders", "table", "tar", "lmdb", "tfrecords", "idx", "cifar", "npy"}),
      "The layout of the data, if it is not to be recognised.", OnResume::kAllow);
  Auto<std::vector<std::string>> classes = automatic<std::vector<std::string>>(
      "classes", {},
      "The names of the classes or labels, in the order of the model's outputs. They also name the classes 0, 1, ...");
  Auto<bool> multi_label =
      automatic<bool>("multi_label", {}, "Whether an image may have several labels, or none; told from the table.");
  Auto<bool> npy_is_one_image = automatic<bool>(
      "npy_is_one_image", {}, "Whether a .npy file given to predict holds one image, and not a set; as in training.");
  std::vector<std::string> label_columns = option<std::vector<std::string>>(
      "label_columns", {}, {},
      "A table's columns of labels; by default 'label', or else all that hold 1, 0, -1 and blanks.");
  std::string uncertain = option<std::string>("uncertain", "mask", one_of({"mask", "yes", "no"}),
                                              "What a label of -1 counts as in training; it is never scored.");
  std::string merge = option<std::string>(
      "merge", "common", one_of({"common", "all"}),
      "Of tables with different labels, keep those that all have, or all with the missing ones masked.");
  std::vector<std::string> views = option<std::vector<std::string>>(
      "views", {"PA", "AP"}, {}, "If a table has a column of radiographic views, the ones to keep; [] for all.");
};

}  // namespace lockstep::classification
