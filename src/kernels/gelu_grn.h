// The middle of a ConvNeXt V2 block, fused into two passes in each direction.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// Applies GELU and then global response normalisation (GRN; Woo et al., 2023) to [N, H, W, C].
Tensor gelu_grn(const Tensor& x, const Tensor& weight, const Tensor& bias, Backend backend);

}  // namespace lockstep
