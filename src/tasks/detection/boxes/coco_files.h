// Reads COCO's two kinds of JSON file: datasets of annotated images, and lists of detections.
#pragma once

#include "tasks/detection/boxes/annotations.h"

namespace lockstep::detection {

/// Reads a COCO dataset without looking for its images, so each `file` has only a name. Returns nothing if `file`
/// is some other JSON.
std::optional<Annotations> parse_coco(const File& file);

/// Scores a file of detections against a COCO dataset. Returns the number of images and COCO's twelve metrics.
/// It is defined in coco_scoring.cpp.
Json score_coco_files(const fs::path& truth, const fs::path& detections, double min_score);

}  // namespace lockstep::detection
