// Arithmetic between a number and a tensor that takes fewer launches than LibTorch's operators.
#pragma once

#include "core/tensor_map.h"

namespace lockstep {

/// `numerator / x`. LibTorch's own operator takes a second launch, to fill a tensor with the numerator.
inline Tensor over(double numerator, const Tensor& x) { return at::scalar_tensor(numerator, x.scalar_type()) / x; }

}  // namespace lockstep
