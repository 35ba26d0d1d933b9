// Batch norm + optional residual + optional ReLU or SiLU on a channels-last activation, forward and backward.
// Each direction is three kernels: partial sums a block, their total a channel, and one pass over the elements.
// Every sum has a fixed order, so results repeat bit for bit.
#include <algorithm>

#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

constexpr int kReducingBlocks = 528;  // Four for each of an H100's multiprocessors.
constexpr int kStreamingBlocks = 4 * kReducingBlocks;
constexpr int kLeastRowsAThread = 4;

/// A block is `height` rows of `width` packs, and strides down the rows. So a thread keeps its channels throughout.
struct Tiling {
  int64_t rows;
  const int32_t* used_rows;
  int channels, packs, width, height;

  explicit Tiling(const NormShape& shape)
      : rows(shape.rows), used_rows(shape.used_rows), channels(shape.channels), packs(channels / shape.lanes()) {
    const int tiles = (packs + kWarp - 1) / kWarp;
    width = (packs + tiles - 1) / tiles;
    height = kThreads / width;
  }

  dim3 grid(int most_blocks) const {
    const int tiles = (packs + width - 1) / width;
    return dim3(std::clamp<int64_t>(rows / (kLeastRowsAThread * height), 1, std::max(1, most_blocks / tiles)), tiles);
  }

  __device__ int pack() const { return blockIdx.y * width + threadIdx.x % width; }
  __device__ bool active() const { return static_cast<int>(threadIdx.x) < width * height && pack() < packs; }
  __device__ int64_t begin() const { return (int64_t{blockIdx.x} * height + threadIdx.x / width) * packs + pack(); }
  __device__ int64_t used() const { return used_rows != nullptr ? *used_rows : rows; }
  __device__ int64_t end() const { return active() ? used() * packs : 0; }
  __device__ int64_t stride() const { return int64_t{gridDim.x} * height * packs; }

  /// Zeroes this thread's packs in the padding rows.
  template <class Packs>
  __device__ void clear_padding(Packs* out) const {
    for (int64_t i = end() + begin(); i < rows * packs; i += stride()) out[i] = {};
  }
};

/// The count, mean and summed squared deviation of some values. They merge without the cancellation that ruins
/// E[x^2] - E[x]^2 when the mean is large (Chan, Golub and LeVeque, 1983).
struct Moments {
  float count, mean, deviation;

  __device__ void merge(const Moments& other) {
    if (other.count == 0) return;
    const float share = other.count / (count + other.count), delta = other.mean - mean;
    mean += delta * share;
    deviation += other.deviation + delta * delta * count * share;
    count += other.count;
  }

  __device__ Moments from_lane(int mask) const {
    return {__shfl_xor_sync(~0U, count, mask), __shfl_xor_sync(~0U, mean, mask), __shfl_xor_sync(~0U, deviation, mask)};
  }
};

/// The sums of g and of g * (x - mean), where g is the gradient that passes the activation.
struct GradientSums {
  float plain, centred;

  __device__ void merge(const GradientSums& other) {
    plain += other.plain;
    centred += other.centred;
  }

  __device__ GradientSums from_lane(int mask) const {
    return {__shfl_xor_sync(~0U, plain, mask), __shfl_xor_sync(~0U, centred, mask)};
  }
};

/// Merges the threads' sums down the block's rows, into partials[channel][block].
template <class Sum, int kLanes>
__device__ void store_partials(const Tiling& tiling, const Sum (&mine)[kLanes], Sum* partials) {
  __shared__ Sum tile[kThreads * kLanes];
  for (int k = 0; k < kLanes; ++k) tile[threadIdx.x * kLanes + k] = mine[k];
  __syncthreads();
  const int row_length = tiling.width * kLanes, column = threadIdx.x, channel = blockIdx.y * row_length + column;
  if (column >= row_length || channel >= tiling.channels) return;
  Sum sum = tile[column];
  for (int row = 1; row < tiling.height; ++row) sum.merge(tile[row * row_length + column]);
  partials[int64_t{channel} * gridDim.x + blockIdx.x] = sum;
}

/// The total of a channel's partials, by one warp. Lane 0 holds the result.
template <class Sum>
__device__ Sum total_of(const Sum* partials, int blocks, int channel) {
  Sum sum{};
  for (int block = threadIdx.x % kWarp; block < blocks; block += kWarp)
    sum.merge(partials[int64_t{channel} * blocks + block]);
  for (int mask = kWarp / 2; mask > 0; mask /= 2) sum.merge(sum.from_lane(mask));
  return sum;
}

__device__ int channel_of_warp() { return static_cast<int>(thread_number() / kWarp); }
dim3 warp_a_channel(int channels) { return blocks_for(int64_t{channels} * kWarp); }

__device__ float sigmoid(float value) { return 1 / (1 + expf(-value)); }

/// What the norm does to this thread's channels.
template <int kLanes>
struct Scaling {
  float mean[kLanes] = {}, scale[kLanes] = {}, shift[kLanes] = {};

  __device__ Scaling(const Tiling& tiling, const float* statistics) {
    for (int k = 0; k < kLanes && tiling.active(); ++k) {
      const int c = tiling.pack() * kLanes + k;
      mean[k] = statistics[c];
      scale[k] = statistics[2 * tiling.channels + c];
      shift[k] = statistics[3 * tiling.channels + c];
    }
  }

  __device__ float operator()(float x, int k) const { return (x - mean[k]) * scale[k] + shift[k]; }

  /// The part of `gradient` that passes the activation. A ReLU left its `bits`; SiLU's slope is worked out again.
  template <bool kSilu>
  __device__ float passed(float gradient, float x, unsigned bits, int k) const {
    if (!kSilu) return (bits >> k & 1) != 0 ? gradient : 0.0F;
    const float value = (*this)(x, k), open = sigmoid(value);
    return gradient * open * (1 + value * (1 - open));
  }
};

template <class T, int kLanes>
__global__ void partial_moments(Tiling tiling, const Pack<T, kLanes>* __restrict__ x, Moments* partials) {
  // Values are summed as offsets from the thread's first, which is near enough to the mean for so few of them.
  float count = 0, pivot[kLanes] = {}, sum[kLanes] = {}, squares[kLanes] = {};
  if (tiling.begin() < tiling.end()) {
    const Pack<T, kLanes> first = x[tiling.begin()];
    for (int k = 0; k < kLanes; ++k) pivot[k] = first.lane[k];
  }
#pragma unroll 4
  for (int64_t i = tiling.begin(), end = tiling.end(); i < end; i += tiling.stride()) {
    const Pack<T, kLanes> in = x[i];
    count += 1;
    for (int k = 0; k < kLanes; ++k) {
      const float offset = static_cast<float>(in.lane[k]) - pivot[k];
      sum[k] += offset;
      squares[k] += offset * offset;
    }
  }
  Moments mine[kLanes];
  for (int k = 0; k < kLanes; ++k) {
    const float shift = sum[k] / fmaxf(count, 1);
    mine[k] = {count, pivot[k] + shift, squares[k] - sum[k] * shift};
  }
  store_partials(tiling, mine, partials);
}

__global__ void finish_moments(NormShape shape, int blocks, NormForward a) {
  const int c = channel_of_warp();
  if (c >= shape.channels) return;
  const Moments total = total_of(reinterpret_cast<const Moments*>(a.workspace), blocks, c);
  if (threadIdx.x % kWarp != 0) return;
  const float rows = static_cast<float>(shape.used_rows != nullptr ? *shape.used_rows : shape.rows);
  const float deviation = total.deviation < 0 ? 0 : total.deviation;
  const bool own = rows >= 2;  // Fewer rows have no statistics, and take the running ones.
  const float inverse = 1 / sqrtf((own ? deviation / rows : a.running_variance[c]) + a.epsilon);
  a.statistics[c] = own ? total.mean : a.running_mean[c];
  a.statistics[shape.channels + c] = inverse;
  a.statistics[2 * shape.channels + c] = a.weight[c] * inverse;
  a.statistics[3 * shape.channels + c] = a.bias[c];
  if (!own) return;
  a.running_mean[c] += a.momentum * (total.mean - a.running_mean[c]);
  a.running_variance[c] += a.momentum * (deviation / (rows - 1) - a.running_variance[c]);
}

template <class T, int kLanes, bool kSilu>
__global__ void normalize(Tiling tiling, const Pack<T, kLanes>* __restrict__ x,
                          const Pack<T, kLanes>* __restrict__ residual, const float* __restrict__ statistics,
                          Pack<T, kLanes>* __restrict__ y, uint8_t* __restrict__ mask) {
  if (!tiling.active()) return;
  const Scaling<kLanes> scaling(tiling, statistics);
#pragma unroll 4
  for (int64_t i = tiling.begin(), end = tiling.end(); i < end; i += tiling.stride()) {
    const Pack<T, kLanes> in = x[i], skip = residual != nullptr ? residual[i] : Pack<T, kLanes>{};
    Pack<T, kLanes> out;
    unsigned bits = 0;
    for (int k = 0; k < kLanes; ++k) {
      float value = scaling(in.lane[k], k) + static_cast<float>(skip.lane[k]);
      if (kSilu) value *= sigmoid(value);
      bits |= (value > 0 ? 1U : 0U) << k;
      out.lane[k] = mask != nullptr && value < 0 ? 0.0F : value;  // A NaN passes, so that the step is skipped.
    }
    y[i] = out;
    if (mask != nullptr) mask[i] = bits;
  }
  tiling.clear_padding(y);
}

template <class T, int kLanes, bool kSilu>
__global__ void partial_gradient_sums(Tiling tiling, const Pack<T, kLanes>* __restrict__ dy,
                                      const Pack<T, kLanes>* __restrict__ x, const uint8_t* __restrict__ mask,
                                      const float* __restrict__ statistics, GradientSums* partials) {
  const Scaling<kLanes> scaling(tiling, statistics);
  GradientSums mine[kLanes] = {};
#pragma unroll 4
  for (int64_t i = tiling.begin(), end = tiling.end(); i < end; i += tiling.stride()) {
    const Pack<T, kLanes> gradient = dy[i], in = x[i];
    const unsigned bits = mask != nullptr ? mask[i] : ~0U;
    for (int k = 0; k < kLanes; ++k) {
      const float g = scaling.template passed<kSilu>(gradient.lane[k], in.lane[k], bits, k);
      mine[k].merge({g, g * (static_cast<float>(in.lane[k]) - scaling.mean[k])});
    }
  }
  store_partials(tiling, mine, partials);
}

__global__ void finish_gradient_sums(int channels, int blocks, NormBackward a) {
  const int c = channel_of_warp();
  if (c >= channels) return;
  const GradientSums total = total_of(reinterpret_cast<const GradientSums*>(a.workspace), blocks, c);
  if (threadIdx.x % kWarp != 0) return;
  a.sums[c] = total.plain;
  a.sums[channels + c] = total.centred * a.statistics[channels + c];
}

template <class T, int kLanes, bool kSilu>
__global__ void input_gradient(Tiling tiling, const Pack<T, kLanes>* __restrict__ dy,
                               const Pack<T, kLanes>* __restrict__ x, const uint8_t* __restrict__ mask,
                               const float* __restrict__ statistics, const float* __restrict__ sums,
                               Pack<T, kLanes>* __restrict__ dx, Pack<T, kLanes>* __restrict__ dresidual) {
  if (!tiling.active()) return;
  const float share = tiling.used() >= 2 ? 1 / static_cast<float>(tiling.used()) : 0;
  const Scaling<kLanes> scaling(tiling, statistics);
  float slope[kLanes], offset[kLanes];
  for (int k = 0; k < kLanes; ++k) {
    const int c = tiling.pack() * kLanes + k;
    slope[k] = -scaling.scale[k] * statistics[tiling.channels + c] * sums[tiling.channels + c] * share;
    offset[k] = -scaling.scale[k] * sums[c] * share;
  }
#pragma unroll 4
  for (int64_t i = tiling.begin(), end = tiling.end(); i < end; i += tiling.stride()) {
    const Pack<T, kLanes> gradient = dy[i], in = x[i];
    const unsigned bits = mask != nullptr ? mask[i] : ~0U;
    Pack<T, kLanes> out, passed;
    for (int k = 0; k < kLanes; ++k) {
      const float g = scaling.template passed<kSilu>(gradient.lane[k], in.lane[k], bits, k);
      passed.lane[k] = g;
      out.lane[k] = scaling.scale[k] * g + slope[k] * (static_cast<float>(in.lane[k]) - scaling.mean[k]) + offset[k];
    }
    dx[i] = out;
    if (dresidual != nullptr) dresidual[i] = passed;
  }
  tiling.clear_padding(dx);
}

template <class T, int kLanes, bool kSilu>
void run(const NormShape& shape, const NormForward& a, void* stream) {
  using Packs = Pack<T, kLanes>;
  const Tiling tiling(shape);
  const dim3 grid = tiling.grid(kReducingBlocks);
  const auto* x = static_cast<const Packs*>(a.x);
  launch(partial_moments<T, kLanes>, grid, kThreads, stream, tiling, x, reinterpret_cast<Moments*>(a.workspace));
  launch(finish_moments, warp_a_channel(shape.channels), kThreads, stream, shape, static_cast<int>(grid.x), a);
  launch(normalize<T, kLanes, kSilu>, tiling.grid(kStreamingBlocks), kThreads, stream, tiling, x,
         static_cast<const Packs*>(a.residual), a.statistics, static_cast<Packs*>(a.y), a.mask);
}

template <class T, int kLanes, bool kSilu>
void run(const NormShape& shape, const NormBackward& a, void* stream) {
  using Packs = Pack<T, kLanes>;
  const Tiling tiling(shape);
  const dim3 grid = tiling.grid(kReducingBlocks);
  const auto *dy = static_cast<const Packs*>(a.dy), *x = static_cast<const Packs*>(a.x);
  launch(partial_gradient_sums<T, kLanes, kSilu>, grid, kThreads, stream, tiling, dy, x, a.mask, a.statistics,
         reinterpret_cast<GradientSums*>(a.workspace));
  launch(finish_gradient_sums, warp_a_channel(shape.channels), kThreads, stream, shape.channels,
         static_cast<int>(grid.x), a);
  launch(input_gradient<T, kLanes, kSilu>, tiling.grid(kStreamingBlocks), kThreads, stream, tiling, dy, x, a.mask,
         a.statistics, a.sums, static_cast<Packs*>(a.dx), static_cast<Packs*>(a.dresidual));
}

template <class Arguments>
void dispatch(const NormShape& shape, const Arguments& arguments, void* stream) {
  with_packs(shape.element, shape.channels, [&]<class T, int kLanes> {
    if (arguments.silu) return run<T, kLanes, true>(shape, arguments, stream);
    run<T, kLanes, false>(shape, arguments, stream);
  });
}

}  // namespace

int64_t NormShape::workspace_floats() const {
  return int64_t{channels} * Tiling(*this).grid(kReducingBlocks).x * (sizeof(Moments) / sizeof(float));
}

void norm_act_forward(const NormShape& shape, const NormForward& arguments, void* stream) {
  dispatch(shape, arguments, stream);
}

void norm_act_backward(const NormShape& shape, const NormBackward& arguments, void* stream) {
  dispatch(shape, arguments, stream);
}

}  // namespace lockstep::kernels
