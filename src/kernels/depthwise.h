// The depthwise convolution on a GPU, which filters each channel on its own.
#pragma once

#include "kernels/backend.h"
#include "kernels/convolution.h"

namespace lockstep {

/// Whether this is a depthwise convolution of a form that the CUDA kernel has.
bool has_depthwise_kernel(const Tensor& x, const Tensor& weight, const ConvOptions& options);

/// Convolves [N, C, H, W] with [C, 1, K, K], padded by K / 2, and adds the bias if it is defined. The twin is
/// LibTorch's convolution.
Tensor depthwise_conv(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t stride, Backend backend);

}  // namespace lockstep
