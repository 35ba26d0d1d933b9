// Adaptive gradient clipping (Brock et al., 2021).
#pragma once

#include <vector>

#include "core/tensor_map.h"

namespace lockstep {

/// Scales each unit's gradient down to at most `share` of the L2 norm of its weights, or of 0.001 if that is more. A
/// unit is a row or a filter, or the whole of a vector. The tensors are dense, with their first axis outermost.
void clip_adaptively(const std::vector<Tensor>& weights, const std::vector<Tensor>& gradients, double share);

}  // namespace lockstep
