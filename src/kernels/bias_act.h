// A bias with what follows it, and the sums that make its gradient, in one pass each way.
#pragma once

#include "kernels/dropout.h"

namespace lockstep {

/// relu(x + other + bias) on [N, C, H, W], with a bias for each channel. `other` may be undefined.
Tensor bias_relu(const Tensor& x, const Tensor& other, const Tensor& bias, Backend backend);

/// dropout(activation(x + bias)) on [..., C]. The bias is [C], or [G, C] for the G parts of the first axis.
/// Only a ReLU may have dropout. There is no kernel for the CPU.
Tensor bias_act(const Tensor& x, const Tensor& bias, Activation activation, const Dropout& dropout, Backend backend);

/// `y`, to which a matrix product has added `bias.detach()`. The CUDA kernel then sums the gradient of `bias`.
Tensor with_bias_gradient(const Tensor& y, const Tensor& bias);

}  // namespace lockstep
