// The convolutions of all built-in networks, with what usually follows them.
#pragma once

#include "core/tensor_map.h"

namespace lockstep {

struct ConvOptions {
  int64_t stride = 1, padding = 0, dilation = 1, groups = 1;
  bool upsampled = false;  ///< The input is first doubled in size, by the nearest pixel. For padded 3 x 3 kernels only.
};

/// What is applied to the result, in this order. The tensors may be undefined.
struct ConvFinish {
  Tensor bias, added;
  bool relu = false;  ///< Only with a bias.
};

/// On [N, C, H, W]. The CPU's kernels take it where they can, and give a channels-last result.
Tensor convolve(const Tensor& x, const Tensor& weight, const ConvOptions& options, const ConvFinish& finish = {});

/// The twin, with LibTorch's convolution. GPUs use this one.
Tensor plain_convolve(const Tensor& x, const Tensor& weight, const ConvOptions& options, const ConvFinish& finish = {});

enum class ConvMethod : uint8_t { kLibTorch, kDirect, kWinograd, kDepthwise };

/// How the CPU works it out. This follows from the shapes of one image and of the weight, and never from a timing or
/// from the batch, so a run repeats exactly and an image's result does not depend on the others.
ConvMethod conv_method(at::IntArrayRef input, at::IntArrayRef weight, const ConvOptions& options);

/// By one of our methods, which must be able to take these shapes. All tensors are of 32 bits, but for
/// Winograd's method `x` and `finish.added` may both be bfloat16.
Tensor cpu_convolve(ConvMethod method, const Tensor& x, const Tensor& weight, const ConvOptions& options,
                    const ConvFinish& finish = {});

}  // namespace lockstep
