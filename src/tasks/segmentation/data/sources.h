// Finds the labelled images for segmentation: those with a mask or a GeoJSON file, arrays, or those of COCO files.
#pragma once

#include "masks/data/sources.h"

namespace lockstep::segmentation {

/// The words that stand for images and masks in a path.
const masks::Vocabulary& vocabulary();

struct Sources {
  std::vector<masks::Source> all;
  std::vector<Unread> unread;
};

/// Lists those among the `files` of `root`, before they are measured. `elsewhere` is `data.images`.
Sources find_sources(const fs::path& root, const std::vector<File>& files, const std::optional<fs::path>& elsewhere,
                     const masks::ImageReader& reader);

}  // namespace lockstep::segmentation
