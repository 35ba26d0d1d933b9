// The max-pool of a ResNet's stem. Our kernels remember where each maximum was in one byte, where ATen takes eight.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// The 3 x 3 max-pool of [N, C, H, W], with a stride of 2 and a padding of 1.
Tensor halving_max_pool(const Tensor& x);

/// The same by the given backend.
Tensor halving_max_pool_by(Backend backend, const Tensor& x);

}  // namespace lockstep
