// The convolution that all built-in networks use, fused with the bias, the residual and the ReLU that may follow it.
#pragma once

#include "core/tensor_map.h"

namespace lockstep {

struct ConvOptions {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;

  /// Whether the input is first doubled in size by nearest-neighbour upsampling. Only for padded 3 x 3 kernels.
  bool upsampled = false;
};

/// What is applied to a convolution's result, in this order: a bias, a residual and a ReLU. The tensors may be
/// undefined.
struct ConvFinish {
  Tensor bias, added;
  bool relu = false;  ///< A ReLU needs a bias.
};

/// Convolves [N, C, H, W]. The CPU kernels do it where they can, and give a channels-last result.
Tensor convolve(const Tensor& x, const Tensor& weight, const ConvOptions& options, const ConvFinish& finish = {});

/// Convolves signals [N, C, L] with the direct CPU kernel. Returns an undefined tensor where that cannot be used.
Tensor convolve_signals(const Tensor& x, const Tensor& weight, const ConvOptions& options, const ConvFinish& finish);

/// Computes `conv_transpose2d` with the CPU kernels. Returns an undefined tensor where they cannot be used.
Tensor convolve_transposed(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
                           int64_t output_padding);

/// The twin of `convolve`, with LibTorch's convolution. GPUs always use this one.
Tensor plain_convolve(const Tensor& x, const Tensor& weight, const ConvOptions& options, const ConvFinish& finish = {});

enum class ConvMethod : uint8_t { kLibTorch, kDirect, kWinograd, kDepthwise };

/// Chooses the method for the CPU. The choice follows from the shapes of one image and of the weight, and never from a
/// timing or from the batch, so a run repeats exactly and an image's result does not depend on the others.
ConvMethod conv_method(at::IntArrayRef input, at::IntArrayRef weight, const ConvOptions& options);

/// Convolves by the given CPU method, which must support these shapes. All tensors are float32, except that for
/// Winograd's method `x` and `finish.added` may both be bfloat16.
Tensor cpu_convolve(ConvMethod method, const Tensor& x, const Tensor& weight, const ConvOptions& options,
                    const ConvFinish& finish = {});

}  // namespace lockstep
