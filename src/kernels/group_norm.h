// Group norm, fused with the ReLU that may follow it.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

struct GroupNorm {
  int64_t groups;
  Tensor weight, bias;
  double epsilon = 1e-5;
  bool relu = false;
};

/// Applies group norm (Wu and He, 2018) and an optional ReLU to [N, C, H, W]. On a GPU, ATen's group norm would first
/// copy `x` to float32 and to channels-first; the kernel keeps its type and its layout.
Tensor group_norm_act(const Tensor& x, const GroupNorm& norm, Backend backend);

}  // namespace lockstep
