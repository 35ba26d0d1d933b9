// With g = GELU(x), a channel's norm is that of g over the image, and its share is its norm over the mean norm.
// Then y = g * (1 + weight * share) + bias. Each pass works out GELU again, so only x is kept.
#include "kernels/column_pass.cuh"

namespace lockstep::kernels {
namespace {

/// The normal distribution's share below x. GELU is x times this.
__device__ float share_below(float x) {
  constexpr float kRootHalf = 0.70710678F;
  return (1 + erff(x * kRootHalf)) / 2;
}

struct GrnStep {
  Grn layer;
  int channels;

  __device__ ColumnTable squares() const { return {layer.squares, 2, channels}; }
  __device__ float norm(int64_t image, int c) const { return sqrtf(squares().fresh(image, 0, c)); }
  __device__ float share(int64_t image, int c) const { return norm(image, c) / layer.mean_norms[image]; }
  __device__ float gain(int64_t image, int c) const { return 1 + layer.weight[c] * share(image, c); }

  /// By the whole block.
  template <class Value>
  __device__ float mean_over_channels(const Value& value) const {
    float sum = 0;
    for (int c = threadIdx.x; c < channels; c += kThreads) sum += value(c);
    return block_sum<kThreads>(sum) / static_cast<float>(channels);
  }
};

struct GrnNorms : GrnStep {
  __device__ static int column(int64_t, int) { return 0; }

  __device__ static ColumnTerms terms(int, float x, float, int64_t) {
    const float g = x * share_below(x);
    return {0, {g * g, 0}};
  }

  __device__ void keep(int64_t image, int c, const TwoSums& sums) const { squares().keep(image, c, sums); }

  __device__ void finish_image(int64_t image) const {
    const float mean = mean_over_channels([&](int c) { return norm(image, c); });
    if (threadIdx.x == 0) layer.mean_norms[image] = mean + layer.epsilon;
  }
};

struct GrnScale : GrnStep {
  struct Column {
    float gain, bias;
  };

  __device__ Column column(int64_t image, int c) const { return {gain(image, c), layer.bias[c]}; }

  __device__ static ColumnTerms terms(const Column& column, float x, float, int64_t) {
    return {x * share_below(x) * column.gain + column.bias, {}};
  }
};

/// The kinds in the table of the backward pass. A slope is the gradient of g through its norm, over g.
enum GrnGradients : uint8_t { kOfGain, kOfGrnBias, kGrnSlope };

struct GrnSums : GrnStep {
  ColumnTable table;

  __device__ static int column(int64_t, int) { return 0; }
  __device__ static ColumnTerms terms(int, float x, float dy, int64_t) { return {0, {dy * x * share_below(x), dy}}; }
  __device__ void keep(int64_t image, int c, const TwoSums& sums) const { table.keep(image, c, sums); }

  __device__ void finish_image(int64_t image) const {
    const auto of_share = [&](int c) { return table.fresh(image, kOfGain, c) * layer.weight[c]; };
    const float of_mean = mean_over_channels([&](int c) { return of_share(c) * share(image, c); });
    for (int c = threadIdx.x; c < channels; c += kThreads) {
      const float own = norm(image, c);
      table.at(image, kGrnSlope, c) = own > 0 ? (of_share(c) - of_mean) / layer.mean_norms[image] / own : 0;
    }
  }
};

struct GrnGradient : GrnStep {
  struct Column {
    float gain, slope;
  };

  ChannelGradients gradients;

  __device__ Column column(int64_t image, int c) const {
    return {gain(image, c), gradients.table.at(image, kGrnSlope, c)};
  }

  __device__ static ColumnTerms terms(const Column& column, float x, float dy, int64_t) {
    constexpr float kNormalPeak = 0.39894228F;
    const float below = share_below(x);
    return {(dy * column.gain + x * below * column.slope) * (below + x * kNormalPeak * expf(-x * x / 2)), {}};
  }

  __device__ void finish_channel(int c) const {
    gradients.add_up(c, kOfGain, kOfGrnBias, [&](int64_t image) { return share(image, c); });
  }
};

}  // namespace

void gelu_grn_forward(const ColumnShape& shape, const ColumnMaps& maps, const Grn& layer, void* stream) {
  const GrnStep step{layer, shape.channels};
  pass_columns(shape, {maps.a, nullptr, nullptr}, GrnNorms{step}, stream);
  pass_columns(shape, maps, GrnScale{step}, stream);
}

void gelu_grn_backward(const ColumnShape& shape, const ColumnMaps& maps, const Grn& layer, const ColumnGradients& out,
                       void* stream) {
  const GrnStep step{layer, shape.channels};
  const ChannelGradients gradients(shape, out);
  pass_columns(shape, {maps.a, maps.b, nullptr}, GrnSums{step, gradients.table}, stream);
  pass_columns(shape, maps, GrnGradient{step, gradients}, stream);
}

}  // namespace lockstep::kernels
