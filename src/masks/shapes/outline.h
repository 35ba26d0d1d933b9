// Turns pixels into polygons. Painting a polygon (shape.h) gives back exactly the pixels that it was traced from.
#pragma once

#include "masks/shapes/shape.h"

namespace lockstep::masks {

/// Traces one of the `connected_parts` of `map`, with its holes, in the coordinates of `frame`. The rings run through
/// the midpoints of the pixel sides between the part and the rest, so none touches itself or another.
Polygon trace(const LabelMap& map, const Region& part, const Frame& frame);

}  // namespace lockstep::masks
