// The orthonormal Fourier transform of channels-last maps, over their rows and columns.
#pragma once

#include "core/tensor_map.h"

namespace lockstep {

/// Real [N, H, W, C] to complex [N, H, W / 2 + 1, C], which is contiguous.
Tensor spectrum_of(const Tensor& maps);

/// The way back, to maps of this width. The spectrum need not be Hermitian: what a real map cannot hold is dropped.
Tensor maps_of_spectrum(const Tensor& spectrum, int64_t width);

}  // namespace lockstep
