// An activation, dropout and a residual sum in one pass on the CPU. The dropout mask is a hash of a key and the
// element's place, so none is stored, and ATen's generator, which draws on one thread, is asked only for the key.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// Draws the key of one use of dropout from the CPU's generator, unless `share` is 0.
cpu::HashedDropout draw_hashed_dropout(double share);

inline bool takes_pointwise_kernel(const Tensor& x) {
  return has_cpu_kernel(x) && x.layout() == at::kStrided && x.numel() > 0 && x.numel() <= UINT32_MAX;
}

/// Computes dropout(curve(x)) + added. `added` has the shape of `x`, or is undefined.
Tensor pointwise(const Tensor& x, cpu::Curve curve, double dropout, const Tensor& added = {});

}  // namespace lockstep
