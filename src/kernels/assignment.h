#pragma once

#include "core/tensor_map.h"

namespace lockstep {

/// Pairs queries with targets one to one, at the least total cost. `costs` is [..., images, targets, queries], of which
/// image i uses its first `counts[i]` targets. Returns each query's target or -1, as [..., images, queries].
/// On a GPU this is one launch, and the host does not wait.
Tensor assign(const Tensor& costs, const Tensor& counts);

/// The CUDA kernel that `assign` uses on a GPU.
Tensor fused_assign(const Tensor& costs, const Tensor& counts);

}  // namespace lockstep
