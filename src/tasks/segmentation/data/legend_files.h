// The files in which labelling tools name the classes of their masks.
#pragma once

#include <optional>

#include "formats/file_tree.h"

namespace lockstep::segmentation {

/// As `data.classes` and `data.values` have them.
struct NamedValues {
  std::vector<std::string> classes, values;

  bool operator==(const NamedValues&) const = default;
};

/// Reads CVAT's labelmap.txt, labelme's class_names.txt, Roboflow's _classes.csv, or a class_dict.csv of names and
/// colours. Returns nothing if `files` have none of these, and refuses two that differ.
std::optional<NamedValues> read_legend_files(const std::vector<File>& files);

}  // namespace lockstep::segmentation
