// The sum with which a graph isomorphism network (GIN) joins a node's own state to its neighbours' messages.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// Computes (1 + epsilon) * x + rest, where `epsilon` is one learned number and `x` and `rest` have the same shape.
Tensor blend(const Tensor& x, const Tensor& epsilon, const Tensor& rest);

/// The same by a given backend. The kernels need all three tensors in float32.
Tensor blend(const Tensor& x, const Tensor& epsilon, const Tensor& rest, Backend backend);

}  // namespace lockstep
