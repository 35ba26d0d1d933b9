// Draws label maps over their images, for reports and for the overlays of `predict`.
#pragma once

#include "masks/label_map.h"
#include "report/picture.h"

namespace lockstep::masks {

/// Repeats the pixels of a small image [C, S, S] or map [S, S], so that it can be made out in a report.
Tensor enlarged(const Tensor& pixels);

/// An image [C, H, W] in 0..1, with each value of `ids` but 0 outlined in the colour of its class. `classes` count from
/// 1. A `tint` from 0 to 1 says how much of that colour fills the outline.
Picture outlined(const Tensor& image, const Tensor& ids, const Tensor& classes, double tint = 0);

}  // namespace lockstep::masks
