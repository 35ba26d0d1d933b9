// The CUDA kernels of `gelu_grn`, written as steps for column_pass.cuh.
//
// With g = GELU(x), a channel's norm is the L2 norm of g over the image, and its relative norm is that divided by the
// mean norm of all channels. Then y = g * (1 + weight * relative norm) + bias. Each pass computes GELU again, so only x
// is saved.
#include "kernels/column_pass.cuh"

namespace lockstep::kernels {
namespace {

__device__ float normal_density(float x) { return 0.39894228F * fast_exp2(-kLog2E / 2 * x * x); }

/// The cumulative distribution function of the standard normal. GELU is x times this. The tail is formula 26.2.17 of
/// Abramowitz and Stegun, which is within 7.5e-8 and needs fewer instructions than `erff`.
__device__ float normal_cdf(float x) {
  const float t = fast_reciprocal(1 + 0.2316419F * fabsf(x));
  const float series = 0.31938153F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F)));
  const float tail = normal_density(x) * t * series;
  return x < 0 ? tail : 1 - tail;
}

/// What the four steps below share.
struct GrnStep {
  Grn layer;
  int channels;

  __device__ ColumnTable squares() const { return {layer.squares, 2, channels}; }
  __device__ float norm(int64_t image, int c) const { return sqrtf(squares().load_fresh(image, 0, c)); }
  __device__ float relative_norm(int64_t image, int c) const { return norm(image, c) / layer.mean_norms[image]; }
  __device__ float gain(int64_t image, int c) const { return 1 + layer.weight[c] * relative_norm(image, c); }

  /// The mean of `value(channel)`. All threads of the block must call it.
  template <class Value>
  __device__ float mean_over_channels(const Value& value) const {
    float sum = 0;
    for (int c = threadIdx.x; c < channels; c += kThreads) sum += value(c);
    return block_sum<kThreads>(sum) / static_cast<float>(channels);
  }
};

/// The first forward pass finds each channel's norm, and their mean.
struct GrnNorms : GrnStep {
  __device__ static int column(int64_t, int) { return 0; }

  __device__ static ColumnTerms terms(int, float x, float, int64_t) {
    const float g = x * normal_cdf(x);
    return {0, {g * g, 0}};
  }

  __device__ void keep(int64_t image, int c, const TwoSums& sums) const { squares().keep(image, c, sums); }

  __device__ void finish_image(int64_t image) const {
    const float mean = mean_over_channels([&](int c) { return norm(image, c); });
    if (threadIdx.x == 0) layer.mean_norms[image] = mean + layer.epsilon;
  }
};

/// The second forward pass writes the output.
struct GrnScale : GrnStep {
  struct Column {
    float gain, bias;
  };

  __device__ Column column(int64_t image, int c) const { return {gain(image, c), layer.bias[c]}; }

  __device__ static ColumnTerms terms(const Column& column, float x, float, int64_t) {
    return {x * normal_cdf(x) * column.gain + column.bias, {}};
  }
};

/// The kinds of number in the table of the backward pass. The slope times g is the gradient that reaches g through its
/// norm.
enum GrnGradients : uint8_t { kGainGradient, kGrnBiasGradient, kGrnSlope };

/// The first backward pass sums the gradients of the gains and of the bias, and finds the slopes.
struct GrnSums : GrnStep {
  ColumnTable table;

  __device__ static int column(int64_t, int) { return 0; }
  __device__ static ColumnTerms terms(int, float x, float dy, int64_t) { return {0, {dy * x * normal_cdf(x), dy}}; }
  __device__ void keep(int64_t image, int c, const TwoSums& sums) const { table.keep(image, c, sums); }

  __device__ void finish_image(int64_t image) const {
    const auto drelative = [&](int c) { return table.load_fresh(image, kGainGradient, c) * layer.weight[c]; };
    const float dmean = mean_over_channels([&](int c) { return drelative(c) * relative_norm(image, c); });

    for (int c = threadIdx.x; c < channels; c += kThreads) {
      const float channel_norm = norm(image, c);
      table.at(image, kGrnSlope, c) =
          channel_norm > 0 ? (drelative(c) - dmean) / layer.mean_norms[image] / channel_norm : 0;
    }
  }
};

/// The second backward pass writes the gradient of x, and adds up those of the weight and the bias over the images.
struct GrnGradient : GrnStep {
  struct Column {
    float gain, slope;
  };

  ChannelGradients gradients;

  __device__ Column column(int64_t image, int c) const {
    return {gain(image, c), gradients.table.at(image, kGrnSlope, c)};
  }

  __device__ static ColumnTerms terms(const Column& column, float x, float dy, int64_t) {
    const float cdf = normal_cdf(x);
    return {(dy * column.gain + x * cdf * column.slope) * (cdf + x * normal_density(x)), {}};
  }

  __device__ void finish_channel(int c) const {
    gradients.add_up(c, kGainGradient, kGrnBiasGradient, [&](int64_t image) { return relative_norm(image, c); });
  }
};

}  // namespace

void gelu_grn_forward(const ColumnShape& shape, const ColumnMaps& maps, const Grn& layer, void* stream) {
  const GrnStep step{layer, shape.channels};
  pass_columns(shape, {.a = maps.a, .b = nullptr, .out = nullptr}, GrnNorms{step}, stream);
  pass_columns(shape, maps, GrnScale{step}, stream);
}

void gelu_grn_backward(const ColumnShape& shape, const ColumnMaps& maps, const Grn& layer, const ColumnGradients& out,
                       void* stream) {
  const GrnStep step{layer, shape.channels};
  const ChannelGradients gradients(shape, out);
  pass_columns(shape, {.a = maps.a, .b = maps.b, .out = nullptr}, GrnSums{step, gradients.table}, stream);
  pass_columns(shape, maps, GrnGradient{step, gradients}, stream);
}

}  // namespace lockstep::kernels
