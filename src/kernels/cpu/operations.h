// The arguments of the CPU kernels, as plain pointers and sizes with no LibTorch header. Images are channels-last.
#pragma once

#include <cstdint>

#include "kernels/activation.h"
#include "kernels/cpu/column_pass.h"
#include "kernels/kernels.h"

namespace lockstep::cpu {

/// A read-only view of a matrix. The strides are in elements.
struct Matrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  [[nodiscard]] const float* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }

  /// The submatrix that starts at this element.
  [[nodiscard]] Matrix from(int64_t row, int64_t column) const { return {at(row, column), row_stride, column_stride}; }
  [[nodiscard]] Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// The epilogue of a product: what is applied to each result before it is stored, in this order. The pointers may be
/// null.
struct Finish {
  const float* bias = nullptr;  ///< One for each column or channel.
  const void* added = nullptr;  ///< Has the type and the layout of the result, and may be the result itself.
  bool relu = false;
};

/// A linear layer, y = x weight^T. One of the weight's strides is 1, and x has a column stride of 1.
struct Linear {
  int64_t rows, in, out;
  Matrix x, weight;
};

/// The products of one small matrix [rows, depth] with each of `count` contiguous matrices [depth, columns].
struct StackProduct {
  Matrix matrix;
  int64_t count, rows, depth, columns;
};

/// The first term of factor * x + rest, on `count` floats.
struct Blend {
  int64_t count;
  float factor;
  const float* x;
};

/// Dropout whose mask is a hash of a key and the element's place. The default drops nothing.
struct HashedDropout {
  static constexpr int32_t kLevels = 1 << 24;  ///< Each element draws one of so many numbers.

  uint64_t key = 0;
  int32_t threshold = 0;  ///< An element that draws less is dropped.
  float scale = 1;        ///< The factor for those that are kept.
};

enum class Curve : uint8_t { kIdentity, kGelu, kTanhGelu };

/// An activation and then dropout, on `count` floats.
struct Pointwise {
  int64_t count;
  Curve curve;
  HashedDropout dropout;
};

/// The shape of a channels-last feature map.
struct MapShape {
  int64_t images, height, width, channels;

  [[nodiscard]] int64_t pixels() const { return images * height * width; }
};

/// A convolution with a square kernel, or with one of a single row. The weights are [out channels, rows, kernel, in
/// channels of a group].
struct Convolution {
  kernels::Element element;  ///< The maps' type. Only Winograd's method takes bfloat16, and it computes in float32.
  MapShape in, out;
  int64_t kernel, stride, padding, dilation;
  bool upsampled;  ///< The input is first doubled by nearest-neighbour upsampling. Only for Winograd's method.
  const float* weights;
  int64_t tap_stride;    ///< Between neighbouring taps of a filter: the input channels, or more in a sliced weight.
  bool one_row = false;  ///< The kernel and the maps have one row, as signals do. Only for the direct method.

  [[nodiscard]] int64_t kernel_rows() const { return one_row ? 1 : kernel; }
  [[nodiscard]] int64_t padding_rows() const { return one_row ? 0 : padding; }
};

inline constexpr int64_t kLargestDepthwiseKernel = 15;

/// One method of computing a convolution and its gradients.
struct ConvolutionMethod {
  void (*forward)(const Convolution&, const void* x, const Finish&, void* y);
  void (*input_gradient)(const Convolution&, const void* dy, void* dx);
  void (*weight_gradient)(const Convolution&, const void* x, const void* dy, float* dweights);
};

/// Batch norm, a residual and an activation on [rows, channels], in 32 bits or bfloat16.
struct NormRows {
  kernels::Element element;
  int64_t rows, channels;
  Activation activation;
  const void* x;
  void* y;            ///< In the backward pass, null unless the ReLU came after a residual.
  float* statistics;  ///< [4, channels]: mean, 1 / std, weight / std, bias. The forward pass writes them.
};

struct NormParameters {
  const float *weight, *bias;
  float *running_mean, *running_variance;
  double momentum, epsilon;
  bool own_statistics;  ///< Whether to use the batch's statistics. If not, the running ones are used unchanged.
};

struct NormGradients {
  const void* dy;
  void* dx;     ///< May be x itself.
  void* inner;  ///< Gets the gradient before the activation, and may be dy itself. Null if it is not wanted.
  float *dweight, *dbias;
  bool own_statistics;
};

/// The inputs of a layer norm over the rows of x + other. `other` may be null.
struct LayerNormRows {
  int64_t rows, channels;
  const float *x, *other, *weight;
  float* statistics;  ///< [rows, 2]: mean and 1 / std. The forward pass writes them.
};

/// A 3 x 3 max-pool of stride 2 and padding 1.
struct MaxPool {
  MapShape in, out;
  uint8_t* places;  ///< Shaped like the output: which of the nine pixels won. Null if no gradient is wanted.
};

/// A view of the queries, keys or values of all heads, as [samples, tokens, heads, head width].
struct Heads {
  float* data;
  int64_t sample_stride, token_stride;
};

struct Attention {
  int64_t samples, heads, queries, keys, head_width;
  Heads query, key, value;
  const bool* seen;   ///< [samples, keys]: the keys that may be attended to. Null for all.
  const float* kept;  ///< [samples, heads, queries, keys]: 0 for a weight that is dropped, and else 1. May be null.
  float kept_scale;   ///< Dropout's factor for the weights that are kept.
  float* weights;  ///< Shaped like `kept`: the softmax, which the forward pass writes. Null if no gradient is wanted.
  bool causal = false;      ///< Whether a query attends only to the keys up to its own place.
  HashedDropout dropout{};  ///< Applies if `kept` is null.
};

struct AttentionGradients {
  Heads dy, dquery, dkey, dvalue;
};

}  // namespace lockstep::cpu
