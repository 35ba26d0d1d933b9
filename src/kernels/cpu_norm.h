#pragma once

#include "kernels/norm_act.h"

namespace lockstep {

/// `norm_act` by the CPU's kernel, on [N, C, H, W] or [rows, C] in 32 bits or bfloat16. Only the first `used` rows or
/// pixels count, and the others come out as zeros. Fewer than two take the running statistics, as does evaluation.
///
/// The backward pass writes the gradient of `x` over `x`. Autograd refuses if another operation still needs it.
Tensor cpu_norm_act(const Tensor& x, const Tensor& residual, int64_t used, const BatchNormState& norm,
                    Activation activation, bool training);

}  // namespace lockstep
