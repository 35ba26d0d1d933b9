#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// The padded 3 x 3 convolution of `x` at twice its size, by the nearest pixel. The larger map is never made: a
/// transposed 4 x 4 convolution gives the same with 4/9 of the products.
Tensor upsampled_conv(const Tensor& x, const Tensor& weight, Backend backend);

/// The weights of that transposed convolution, [ins, outs, 4, 4], from [outs, ins, 3, 3].
Tensor upsampled_weights(const Tensor& weight, Backend backend);

}  // namespace lockstep
