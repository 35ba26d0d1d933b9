// The parts of AFFNet's filter that lie between its matrix products. A complex number is two floats, the real part
// first.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

struct RealLayer {
  Tensor matrix;  ///< [groups, 2d, 2d]
  Tensor offset;  ///< [groups, 2d]
};

/// A complex linear layer for each group, as a real one. `weight` is [2, groups, d, d], and `bias` [2, groups, d].
RealLayer real_layer(const Tensor& weight, const Tensor& bias, Backend backend);

/// `spectrum` [count, groups, 2d] times softshrink(mask + offset). `mask` is [groups, count, 2d].
/// For the twin, `offset` may be undefined.
Tensor masked_spectrum(const Tensor& spectrum, const Tensor& mask, const Tensor& offset, double threshold,
                       Backend backend);

}  // namespace lockstep
