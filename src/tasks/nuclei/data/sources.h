// Finds the labelled images of nuclei on disk. They come as pairs of arrays, as in CoNIC and PanNuke, or as folders of
// images and of instance maps.
#pragma once

#include "data/dataset.h"
#include "tasks/nuclei/data/decoding.h"

namespace lockstep::nuclei {

/// One labelled image. Its pixels and labels are read on demand.
struct Source {
  std::string name;
  std::optional<Split> split;
  std::string tissue;
  int64_t height = 0, width = 0;
  std::string problem;  ///< Why it cannot be used; empty if it can.

  /// These two read it, and throw an InputError if they cannot.
  std::function<Tensor()> image;
  std::function<Labelling()> labels;  ///< Its classes are empty if there is no map of them.

  File file;  ///< Empty if it is a row of an array.
  Depth depth;
  std::optional<double> microns_per_pixel;  ///< The resolution, if the file's TIFF tags give it.
};

struct Sources {
  std::vector<Source> all;
  std::vector<Unread> unread;
  bool is_pannuke = false;
};

/// Lists the labelled images under `root`. `fold` chooses among the published splits of PanNuke and Lizard-Mitosis.
Sources find_sources(const fs::path& root, std::optional<int64_t> fold, const ImageReading& reading);

}  // namespace lockstep::nuclei
