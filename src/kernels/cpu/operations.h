// What the CPU kernels take: plain pointers and sizes, with no LibTorch header. Images are channels-last.
#pragma once

#include <cstdint>

#include "kernels/activation.h"
#include "kernels/cpu/column_pass.h"
#include "kernels/kernels.h"

namespace lockstep::cpu {

/// A matrix that is read, with the distances from one row and from one column to the next.
struct Matrix {
  const float* data;
  int64_t row_stride, column_stride = 1;

  [[nodiscard]] const float* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  [[nodiscard]] Matrix from(int64_t row, int64_t column) const { return {at(row, column), row_stride, column_stride}; }
  [[nodiscard]] Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// What happens to each result before it is stored, in this order. The pointers may be null.
struct Finish {
  const float* bias = nullptr;  ///< One for each column or channel.
  const void* added = nullptr;  ///< Of the type and layout of the result, which it may be.
  bool relu = false;
};

/// A linear layer, y = x weight^T. One of the weight's strides is 1, and x has a column stride of 1.
struct Linear {
  int64_t rows, in, out;
  Matrix x, weight;
};

/// One small matrix [rows, depth] times each of `count` dense ones [depth, columns].
struct StackProduct {
  Matrix matrix;
  int64_t count, rows, depth, columns;
};

/// factor * x + the rest, on `count` floats.
struct Blend {
  int64_t count;
  float factor;
  const float* x;
};

struct MapShape {
  int64_t images, height, width, channels;

  [[nodiscard]] int64_t pixels() const { return images * height * width; }
};

/// A convolution with a square kernel. The weights are [out channels, kernel, kernel, in channels of a group].
struct Convolution {
  kernels::Element element;  ///< Of the maps. Only Winograd's method takes bfloat16; it works in 32 bits within.
  MapShape in, out;
  int64_t kernel, stride, padding, dilation;
  bool upsampled;  ///< The input counts as twice its size, by the nearest pixel. Only Winograd's method takes this.
  const float* weights;
  int64_t tap_stride;  ///< From one place of the kernel to the next: the in channels, or more for a slice of them.
};

inline constexpr int64_t kLargestDepthwiseKernel = 15;

/// One way to work out a convolution and its gradients.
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
  bool own_statistics;  ///< Or else the running ones are used, and left as they are.
};

struct NormGradients {
  const void* dy;
  void* dx;     ///< May be x itself.
  void* inner;  ///< Gets the gradient before the activation, and may be dy itself. Null if it is not wanted.
  float *dweight, *dbias;
  bool own_statistics;
};

/// Layer norm of the rows of x + other, which may be null.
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

/// The matrices of all heads of all samples, [samples, tokens, heads, head width].
struct Heads {
  float* data;
  int64_t sample_stride, token_stride;
};

struct Attention {
  int64_t samples, heads, queries, keys, head_width;
  Heads query, key, value;
  const bool* seen;   ///< [samples, keys]: the keys that may be attended to. Null for all.
  const float* kept;  ///< [samples, heads, queries, keys]: 0 for a weight that is dropped, and else 1. May be null.
  float kept_scale;
  float* weights;  ///< Shaped like `kept`: the softmax, which the forward pass writes. Null if no gradient is wanted.
};

struct AttentionGradients {
  Heads dy, dquery, dkey, dvalue;
};

}  // namespace lockstep::cpu
