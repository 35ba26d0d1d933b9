#pragma once

#include "kernels/backend.h"

namespace lockstep {

struct LayerNorm {
  Tensor weight, bias;
  double epsilon;

  /// Over the last axis of x + other, which may be undefined. The result is as wide as the weights, as a stream that
  /// branches are added to should be.
  Tensor operator()(const Tensor& x, const Tensor& other = {}) const {
    return apply(x, other, weight.scalar_type(), backend_for(x));
  }

  /// Over the channels of each pixel of [N, C, H, W], whose type is kept.
  [[nodiscard]] Tensor over_channels(const Tensor& x) const {
    return apply(x.permute({0, 2, 3, 1}), {}, x.scalar_type(), backend_for(x)).permute({0, 3, 1, 2});
  }

  [[nodiscard]] Tensor apply(const Tensor& x, const Tensor& other, at::ScalarType type, Backend backend) const;
};

}  // namespace lockstep
