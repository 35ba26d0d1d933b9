// Batch norm, then an optional residual, then an optional activation.
#pragma once

#include "kernels/dropout.h"

namespace lockstep {

struct BatchNormState {
  Tensor weight, bias, running_mean, running_variance;
  double momentum = 0.1, epsilon = 1e-5;
};

/// In ATen. It may overwrite `x`.
inline Tensor activate(const Tensor& x, Activation activation) {
  if (activation == Activation::kSilu) return at::silu(x);
  return activation == Activation::kRelu ? x.relu_() : x;
}

/// On [N, C, H, W]; `residual` may be undefined. It takes the kernels where it can. Nothing else may use `x`: see
/// `cpu_norm_act`.
Tensor norm_act(const Tensor& x, const Tensor& residual, const BatchNormState& norm, Activation activation,
                bool training);

/// The twin, in ATen.
Tensor plain_norm_act(const Tensor& x, const Tensor& residual, const BatchNormState& norm, Activation activation,
                      bool training);

/// The kernels, on fp32, fp16 or bf16 with fp32 parameters. Those get a gradient only in training.
Tensor fused_norm_act(const Tensor& x, const Tensor& residual, const BatchNormState& norm, Activation activation,
                      bool training = true);

/// The same kernels for `padded_norm_act`.
Tensor fused_padded_norm_act(const Tensor& x, const Tensor& used_rows, const BatchNormState& norm,
                             Activation activation, const Dropout& dropout);

}  // namespace lockstep
