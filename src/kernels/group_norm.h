#pragma once

#include "kernels/backend.h"

namespace lockstep {

struct GroupNorm {
  int64_t groups;
  Tensor weight, bias;
  double epsilon = 1e-5;
  bool relu = false;
};

/// Group norm (Wu and He, 2018) of [N, C, H, W], and perhaps a ReLU. On a GPU, ATen's own would first copy `x` to 32
/// bits and to channels-first; the kernel keeps its type and its layout.
Tensor group_norm_act(const Tensor& x, const GroupNorm& norm, Backend backend);

}  // namespace lockstep
