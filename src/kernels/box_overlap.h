// The generalised IoU of boxes, which a detector uses both as a matching cost and as a loss.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// The generalised intersection over union (Rezatofighi et al., 2019) of boxes [..., 4] whose shapes broadcast. A box
/// is its centre x, centre y, width and height. At least one box of each pair must have an area. The targets get no
/// gradient.
Tensor generalised_iou(const Tensor& predictions, const Tensor& targets, Backend backend);

}  // namespace lockstep
