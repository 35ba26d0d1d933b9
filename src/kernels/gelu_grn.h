#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// GELU, then global response normalisation (Woo et al., 2023), on [N, H, W, C].
Tensor gelu_grn(const Tensor& x, const Tensor& weight, const Tensor& bias, Backend backend);

}  // namespace lockstep
