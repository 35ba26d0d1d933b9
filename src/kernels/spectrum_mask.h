// The parts of AFFNet's frequency filter that lie between its matrix products. A complex number is two floats, with the
// real part first.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

struct RealLayer {
  Tensor matrix;  ///< [groups, 2d, 2d]
  Tensor offset;  ///< [groups, 2d]
};

/// Rewrites each group's complex linear layer as a real one. `weight` is [2, groups, d, d], and `bias` is [2, groups,
/// d].
RealLayer real_layer(const Tensor& weight, const Tensor& bias, Backend backend);

/// Multiplies `spectrum` [count, groups, 2d] by softshrink(mask + offset), as complex numbers. `mask` is [groups,
/// count, 2d]. For the twin, `offset` may be undefined.
Tensor masked_spectrum(const Tensor& spectrum, const Tensor& mask, const Tensor& offset, double threshold,
                       Backend backend);

}  // namespace lockstep
