#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// The generalised intersection over union (Rezatofighi et al., 2019) of boxes [..., 4] that broadcast: centre x,
/// centre y, width and height. One of each pair must have an area. The targets take no gradient.
Tensor generalised_iou(const Tensor& guesses, const Tensor& targets, Backend backend);

}  // namespace lockstep
