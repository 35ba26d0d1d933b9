// Adds a bias and applies the activation and dropout in one pass. The backward pass also sums the bias's gradient.
#pragma once

#include "kernels/dropout.h"

namespace lockstep {

/// Computes relu(x + other + bias) on [N, C, H, W], with one bias per channel. `other` may be undefined.
Tensor bias_relu(const Tensor& x, const Tensor& other, const Tensor& bias, Backend backend);

/// Computes dropout(activation(x + bias)) on [..., C]. The bias is [C], or [G, C] for the G parts of the first axis.
/// Dropout may follow only a ReLU. There is no CPU kernel.
Tensor bias_act(const Tensor& x, const Tensor& bias, Activation activation, const Dropout& dropout, Backend backend);

/// Sums the rows of a contiguous [rows, C] into `type`, with the kernel that sums a bias's gradient or with its twin.
Tensor sum_of_rows(const Tensor& rows, at::ScalarType type);

}  // namespace lockstep
