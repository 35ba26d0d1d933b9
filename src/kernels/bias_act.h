// Adds a bias and applies the activation and dropout in one pass. The backward pass also sums the bias's gradient.
#pragma once

#include "kernels/dropout.h"

namespace lockstep {

/// Computes relu(x + other + bias) on [N, C, H, W], with one bias per channel. `other` may be undefined.
Tensor bias_relu(const Tensor& x, const Tensor& other, const Tensor& bias, Backend backend);

/// Computes dropout(activation(x + bias)) on [..., C]. The bias is [C], or [G, C] for the G parts of the first axis.
/// Dropout may follow only a ReLU. There is no CPU kernel.
Tensor bias_act(const Tensor& x, const Tensor& bias, Activation activation, const Dropout& dropout, Backend backend);

/// Returns `y`, to which a matrix product has already added `bias.detach()`, and connects it to `bias` in the autograd
/// graph. The CUDA kernel then sums the gradient of `bias`.
Tensor with_bias_gradient(const Tensor& y, const Tensor& bias);

}  // namespace lockstep
