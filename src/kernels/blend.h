#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// (1 + epsilon) x + rest, where `epsilon` is one learned number and the others have one shape.
Tensor blend(const Tensor& x, const Tensor& epsilon, const Tensor& rest);

/// By the kernels, all three must be of 32 bits.
Tensor blend(const Tensor& x, const Tensor& epsilon, const Tensor& rest, Backend backend);

}  // namespace lockstep
