// Reads the "segmentation" of COCO's annotations: polygons, or run lengths in either of their two forms.
#pragma once

#include "data/coco/coco_json.h"
#include "masks/shapes/shape.h"

namespace lockstep::segmentation {

/// Adds an annotation to the drawing of its image, as an object of the class `name`. A crowd counts like any other.
/// COCO has no holes, so a ring that lies wholly within another of the same annotation is taken for one.
void add_coco_shape(const CocoEntry& annotation, const std::string& name, masks::Drawing& drawing);

/// Decodes the text form of run lengths, as pycocotools writes it.
std::vector<int64_t> decode_run_lengths(std::string_view text);

}  // namespace lockstep::segmentation
