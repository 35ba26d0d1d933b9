// The CUDA kernels of `LayerNorm`. One warp takes one row, and reads it again from the cache for each sum.
//
// Each load and store looks up its tensor's type at run time, alike in all threads. So 16-bit branches join and leave a
// 32-bit residual stream without a separate cast.
#include "kernels/column_sums.cuh"

namespace lockstep::kernels {
namespace {

/// Returns pack `i` of (x + dropout(other) - mean) * inverse_std.
template <int kLanes>
__device__ Pack<float, kLanes> standardised(const LayerNormRows& in, int64_t i, float mean, float inverse_std) {
  Pack<float, kLanes> values = load<kLanes>(in.x, i);
  const Pack<float, kLanes> other = load<kLanes>(in.other, i);
  for (int k = 0; k < kLanes; ++k) {
    values.lane[k] = (values.lane[k] + other.lane[k] * dropout_factor(in.dropout, i * kLanes + k) - mean) * inverse_std;
  }
  return values;
}

/// Returns pack `i` of the sum of the three outputs' gradients.
template <int kLanes>
__device__ Pack<float, kLanes> summed_gradient(const LayerNormResults& dy, int64_t i) {
  Pack<float, kLanes> sum = load<kLanes>(dy.stream, i);
  const Pack<float, kLanes> plain = load<kLanes>(dy.plain, i);
  const Pack<float, kLanes> placed = load<kLanes>(dy.placed, i);
  for (int k = 0; k < kLanes; ++k) sum.lane[k] += plain.lane[k] + placed.lane[k];
  return sum;
}

__device__ float row_mean(float sum, int channels) { return warp_sum(sum) / static_cast<float>(channels); }

template <int kLanes>
__global__ void __launch_bounds__(kThreads) normalise_row(LayerNormRows in, LayerNormForward out) {
  const int64_t row = thread_number() / kWarp;
  if (row >= in.rows) return;

  const int packs = in.channels / kLanes;
  const int first = threadIdx.x % kWarp;

  // Find the mean, and then the variance around it.
  float sum = 0, squares = 0;
  for (int p = first; p < packs; p += kWarp) {
    for (const float value : standardised<kLanes>(in, row * packs + p, /*mean=*/0, /*inverse_std=*/1).lane) {
      sum += value;
    }
  }
  const float mean = row_mean(sum, in.channels);

  for (int p = first; p < packs; p += kWarp) {
    for (const float value : standardised<kLanes>(in, row * packs + p, mean, /*inverse_std=*/1).lane) {
      squares += value * value;
    }
  }
  const float inverse_std = 1 / sqrtf(row_mean(squares, in.channels) + out.epsilon);
  if (first < 2) in.statistics[2 * row + first] = first == 0 ? mean : inverse_std;

  // Write the outputs.
  for (int p = first; p < packs; p += kWarp) {
    const int64_t i = row * packs + p;
    Pack<float, kLanes> values = standardised<kLanes>(in, i, mean, inverse_std);
    for (int k = 0; k < kLanes; ++k) {
      values.lane[k] = values.lane[k] * in.weight[p * kLanes + k] + out.bias[p * kLanes + k];
    }

    store(out.y.stream, i, values);
    store(out.y.plain, i, values);
    if (out.y.placed.data == nullptr) continue;

    const Pack<float, kLanes> position = load<kLanes>(out.positions, row % out.position_rows * packs + p);
    for (int k = 0; k < kLanes; ++k) values.lane[k] += position.lane[k];
    store(out.y.placed, i, values);
  }
}

/// Writes the gradients of x and of other.
template <int kLanes>
__global__ void __launch_bounds__(kThreads) row_gradient(LayerNormRows in, LayerNormBackward out) {
  const int64_t row = thread_number() / kWarp;
  if (row >= in.rows) return;

  const int packs = in.channels / kLanes;
  const int first = threadIdx.x % kWarp;
  const float mean = in.statistics[2 * row];
  const float inverse_std = in.statistics[2 * row + 1];
  const auto weighted = [&](int p) {
    Pack<float, kLanes> g = summed_gradient<kLanes>(out.dy, row * packs + p);
    for (int k = 0; k < kLanes; ++k) g.lane[k] *= in.weight[p * kLanes + k];
    return g;
  };

  // The offset and the slope carry the gradient through the row's mean and variance.
  float offset = 0, slope = 0;
  for (int p = first; p < packs; p += kWarp) {
    const Pack<float, kLanes> g = weighted(p);
    const Pack<float, kLanes> values = standardised<kLanes>(in, row * packs + p, mean, inverse_std);
    for (int k = 0; k < kLanes; ++k) {
      offset += g.lane[k];
      slope += g.lane[k] * values.lane[k];
    }
  }
  offset = row_mean(offset, in.channels);
  slope = row_mean(slope, in.channels);

  for (int p = first; p < packs; p += kWarp) {
    const int64_t i = row * packs + p;
    Pack<float, kLanes> g = weighted(p);
    const Pack<float, kLanes> values = standardised<kLanes>(in, i, mean, inverse_std);
    for (int k = 0; k < kLanes; ++k) g.lane[k] = (g.lane[k] - offset - values.lane[k] * slope) * inverse_std;

    store(out.dx, i, g);
    for (int k = 0; k < kLanes; ++k) g.lane[k] *= dropout_factor(in.dropout, i * kLanes + k);
    store(out.dother, i, g);
  }
}

/// Sums the gradients of the weight and the bias. Here a thread stays on the same channels, and strides down the rows.
template <int kLanes>
__global__ void __launch_bounds__(kThreads) weight_gradient(Tiling tiling, LayerNormRows in, LayerNormBackward out) {
  TwoSums thread_sums[kLanes] = {}, total;
  const float* statistics = in.statistics + 2 * (tiling.begin() / tiling.packs);
#pragma unroll 2
  for (int64_t i = tiling.begin(), end = tiling.end(); i < end; i += tiling.stride()) {
    const Pack<float, kLanes> g = summed_gradient<kLanes>(out.dy, i);
    const Pack<float, kLanes> values = standardised<kLanes>(in, i, statistics[0], statistics[1]);
    for (int k = 0; k < kLanes; ++k) thread_sums[k].merge({g.lane[k] * values.lane[k], g.lane[k]});
    statistics += 2 * tiling.parts * tiling.height;
  }

  const int c = tiling.own_channel();
  if (!sum_columns(tiling, thread_sums, total) || c < 0) return;
  out.dweight[c] = total.values[0];
  out.dbias[c] = total.values[1];
}

template <int kLanes>
void start_layer_norm_backward(const LayerNormRows& in, const LayerNormBackward& arguments, void* stream) {
  const Tiling tiling({.element = Element::kFloat32, .images = 1, .rows = in.rows, .channels = in.channels}, kLanes,
                      kSummingBlocks);
  launch<row_gradient<kLanes>>(blocks_for(in.rows * kWarp), kThreads, stream, in, arguments);
  launch<weight_gradient<kLanes>>(tiling.grid(), kThreads, stream, tiling, in, arguments);
}

}  // namespace

void layer_norm_forward(const LayerNormRows& in, const LayerNormForward& arguments, void* stream) {
  const dim3 grid = blocks_for(in.rows * kWarp);
  if (in.channels % 4 == 0) {
    launch<normalise_row<4>>(grid, kThreads, stream, in, arguments);
  } else {
    launch<normalise_row<1>>(grid, kThreads, stream, in, arguments);
  }
}

void layer_norm_backward(const LayerNormRows& in, const LayerNormBackward& arguments, void* stream) {
  if (in.channels % 4 == 0) {
    start_layer_norm_backward<4>(in, arguments, stream);
  } else {
    start_layer_norm_backward<1>(in, arguments, stream);
  }
}

}  // namespace lockstep::kernels
