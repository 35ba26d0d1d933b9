// The max-pool of a ResNet's stem, by our kernel on the CPU and by ATen elsewhere.
#pragma once

#include "core/tensor_map.h"

namespace lockstep {

/// The 3 x 3 max-pool of [N, C, H, W], with a stride of 2 and a padding of 1.
Tensor halving_max_pool(const Tensor& x);

}  // namespace lockstep
