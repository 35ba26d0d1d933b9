// The linear sum assignment, which matches a detector's queries to the objects of each image.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// Pairs queries with targets one to one, at the least total cost. `costs` is [..., images, targets, queries], of which
/// image i uses its first `counts[i]` targets. Returns each query's target or -1, as [..., images, queries].
/// The CUDA kernel is one launch, and the host does not wait for it.
Tensor assign(const Tensor& costs, const Tensor& counts, Backend backend = Backend::kLoop);

/// The ATen twin of `assign`. It reads back whether its searches have ended, so a step that uses it cannot be captured.
Tensor plain_assign(const Tensor& costs, const Tensor& counts);

}  // namespace lockstep
