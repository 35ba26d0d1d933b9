// The orthonormal Fourier transform of channels-last maps, over their rows and columns.
#pragma once

#include "core/tensor_map.h"

namespace lockstep {

/// Transforms real maps [N, H, W, C] to a contiguous complex spectrum [N, H, W / 2 + 1, C].
Tensor spectrum_of(const Tensor& maps);

/// The inverse of `spectrum_of`, for maps of this width. The spectrum need not be Hermitian: what a real map cannot
/// hold is dropped.
Tensor maps_of_spectrum(const Tensor& spectrum, int64_t width);

}  // namespace lockstep
