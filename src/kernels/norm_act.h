// Batch norm, fused with the residual sum and the activation that may follow it.
#pragma once

#include "kernels/dropout.h"

namespace lockstep {

struct BatchNormState {
  Tensor weight, bias, running_mean, running_variance;
  double momentum = 0.1;
  double epsilon = 1e-5;
};

/// Applies the activation with an ATen call, which may overwrite `x`.
inline Tensor activate(const Tensor& x, Activation activation) {
  if (activation == Activation::kSilu) return at::silu(x);
  return activation == Activation::kRelu ? x.relu_() : x;
}

/// Computes activation(batch_norm(x) + residual) on [N, C, H, W], by a kernel where it can. `residual` may be
/// undefined. Nothing else may use `x`, because the backward pass of `cpu_norm_act` overwrites it.
Tensor norm_act(const Tensor& x, const Tensor& residual, const BatchNormState& norm, Activation activation,
                bool training);

/// Returns `y` for the second of two layers that take it. If the CUDA kernel of `norm_act` made `y`, its backward pass
/// then adds the two gradients as it reads them, which saves autograd's pass over both.
Tensor second_use(const Tensor& y);

/// The ATen twin of `norm_act`.
Tensor plain_norm_act(const Tensor& x, const Tensor& residual, const BatchNormState& norm, Activation activation,
                      bool training);

/// Runs the CUDA kernels on fp32, fp16 or bf16. The parameters are fp32, and get a gradient only in training.
Tensor fused_norm_act(const Tensor& x, const Tensor& residual, const BatchNormState& norm, Activation activation,
                      bool training = true);

/// Runs the same kernels on [rows, C] with padding, for `padded_norm_act`.
Tensor fused_padded_norm_act(const Tensor& x, const Tensor& used_rows, const BatchNormState& norm,
                             Activation activation, const Dropout& dropout);

}  // namespace lockstep
