// LibTorch's convolutions as a GPU runs them, with the weight's gradient computed on the side.
#pragma once

#include "kernels/convolution.h"

namespace lockstep {

/// The same as `at::conv2d` without a bias, or as `at::conv_transpose2d`.
Tensor convolve_by_cudnn(const Tensor& x, const Tensor& weight, const ConvOptions& options, bool transposed = false);

}  // namespace lockstep
