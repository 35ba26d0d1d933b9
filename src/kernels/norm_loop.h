#pragma once

#include "kernels/norm_act.h"

namespace lockstep {

/// `norm_act` in training, for the CPU: on the first `used` rows of [rows, C], in 32 or 64 bits. The other rows come
/// out as zeros. Fewer than two rows take the running statistics, and leave them as they are.
Tensor looped_norm_act(const Tensor& x, const Tensor& residual, int64_t used, const BatchNormState& norm,
                       Activation activation);

}  // namespace lockstep
