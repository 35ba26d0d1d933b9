// The parts of AFFNet's frequency filter that lie between its matrix products. A complex number is two floats, with the
// real part first.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

struct ComplexLinear {
  Tensor weight;  ///< [2, groups, d, d]
  Tensor bias;    ///< [2, groups, d]
};

struct RealLayer {
  Tensor matrix;  ///< [copies * groups, 2d, 2d]
  Tensor offset;  ///< [copies * groups, 2d]
};

/// Rewrites each group's complex linear layer as a real one, for a filter's two layers, and repeats the groups `copies`
/// times.
std::array<RealLayer, 2> real_layers(const std::array<ComplexLinear, 2>& layers, int64_t copies, Backend backend);

/// Multiplies `spectrum` [count, groups, 2d] by softshrink(mask + offset), as complex numbers. `mask` is [groups,
/// count, 2d]. For the twin, `offset` may be undefined.
Tensor masked_spectrum(const Tensor& spectrum, const Tensor& mask, const Tensor& offset, double threshold,
                       Backend backend);

}  // namespace lockstep
