// Connects the CPU's batch norm kernel to autograd.
#pragma once

#include "kernels/norm_act.h"

namespace lockstep {

/// Runs `norm_act` by the CPU kernel, on [N, C, H, W] or [rows, C] in float32 or bfloat16. Only the first `used` rows
/// or pixels count, and the others come out as zeros. The running statistics are used in evaluation, and when fewer
/// than two rows count.
///
/// The backward pass writes the gradient of `x` over `x`. Autograd throws if another operation still needs `x`.
Tensor cpu_norm_act(const Tensor& x, const Tensor& residual, int64_t used, const BatchNormState& norm,
                    Activation activation, bool training);

}  // namespace lockstep
