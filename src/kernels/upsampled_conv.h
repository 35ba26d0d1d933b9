#pragma once

#include "core/tensor_map.h"

namespace lockstep {

/// The padded 3 x 3 convolution of `x` at twice its size, by the nearest pixel. The larger map is never made: a
/// transposed 4 x 4 convolution gives the same with 4/9 of the products.
Tensor upsampled_conv(const Tensor& x, const Tensor& weight);

}  // namespace lockstep
