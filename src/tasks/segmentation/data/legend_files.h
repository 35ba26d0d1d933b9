// The files in which labelling tools name the classes of their masks.
#pragma once

#include "formats/file_tree.h"

namespace lockstep::segmentation {

/// As `data.classes` and `data.values` have them.
struct NamedValues {
  std::vector<std::string> classes, values;
  std::string file;  ///< The file that names them.
};

/// Reads CVAT's labelmap.txt, labelme's class_names.txt or label_names.txt, Roboflow's _classes.csv, and any
/// class_dict.csv of names and colours, and adds them to `legends`.
void read_legend_files(const fs::path& root, const std::vector<File>& files, std::vector<NamedValues>& legends);

/// Refuses two files that give one class different values, or one value different classes.
void refuse_contradiction(const NamedValues& first, const NamedValues& second);

}  // namespace lockstep::segmentation
