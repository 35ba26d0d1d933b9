#pragma once

#include "core/tensor_map.h"

namespace lockstep {

/// (1 + epsilon) x + rest, where `epsilon` is one learned number and the others have one shape.
Tensor blend(const Tensor& x, const Tensor& epsilon, const Tensor& rest);

}  // namespace lockstep
