// COCO's JSON: sets of annotated images, and lists of detections.
#pragma once

#include "tasks/detection/boxes/annotations.h"

namespace lockstep::detection {

/// The images of a COCO set, whose files have only their names. Empty if `file` is JSON of something else.
std::optional<Annotations> parse_coco(const File& file);

/// The number of images, and the twelve figures.
Json score_coco_files(const fs::path& truth, const fs::path& detections);

}  // namespace lockstep::detection
