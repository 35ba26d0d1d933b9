// Finds the labelled images of nuclei on disk. They come as pairs of arrays, as in CoNIC and PanNuke, or as images that
// each have an instance map or a GeoJSON file.
#pragma once

#include "masks/data/sources.h"

namespace lockstep::nuclei {

struct Sources {
  std::vector<masks::Source> all;  ///< The stratum of each is its tissue.
  std::vector<Unread> unread;
  bool is_pannuke = false;
};

/// Lists the labelled images under `root`, before they are measured. `fold` chooses among the published splits of
/// PanNuke and Lizard-Mitosis.
Sources find_sources(const fs::path& root, std::optional<int64_t> fold, const masks::ImageReader& reader);

}  // namespace lockstep::nuclei
