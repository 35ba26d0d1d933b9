// Activations whose gradients need a sum for each channel, in as few passes over memory as that allows.
#pragma once

#include "kernels/run_columns.h"

namespace lockstep {

/// GELU, then global response normalisation (Woo et al., 2023), on [N, H, W, C].
Tensor gelu_grn(const Tensor& x, const Tensor& weight, const Tensor& bias, Backend backend);

/// relu(x + other + bias) on [N, C, H, W], with a bias for each channel. `other` may be undefined.
Tensor bias_relu(const Tensor& x, const Tensor& other, const Tensor& bias, Backend backend);

}  // namespace lockstep
