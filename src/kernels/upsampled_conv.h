// A decoder's upsampling and the convolution that follows it, as one transposed convolution.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// Doubles `x` in size by nearest-neighbour upsampling, and applies a padded 3 x 3 convolution. The larger map is never
/// made, because a transposed 4 x 4 convolution gives the same result with 4/9 of the products.
Tensor upsampled_conv(const Tensor& x, const Tensor& weight, Backend backend);

/// Turns 3 x 3 weights [out, in, 3, 3] into those of that transposed convolution, [in, out, 4, 4].
Tensor upsampled_weights(const Tensor& weight, Backend backend);

}  // namespace lockstep
