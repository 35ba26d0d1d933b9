// A warp takes a row, and reads it again from the cache for each sum. The types of the tensors are told apart at each
// load, alike in all threads, so that 16-bit branches join a 32-bit stream with no cast of their own.
#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

template <class To, class From, int kLanes>
__device__ Pack<To, kLanes> converted(const Pack<From, kLanes> from) {
  Pack<To, kLanes> to;
  for (int k = 0; k < kLanes; ++k) to.lane[k] = static_cast<float>(from.lane[k]);
  return to;
}

template <int kLanes>
__device__ Pack<float, kLanes> load(AnyFloats from, int64_t i) {
  if (from.element == Element::kFloat32) return static_cast<const Pack<float, kLanes>*>(from.data)[i];
  if (from.element == Element::kFloat16)
    return converted<float>(static_cast<const Pack<__half, kLanes>*>(from.data)[i]);
  return converted<float>(static_cast<const Pack<__nv_bfloat16, kLanes>*>(from.data)[i]);
}

template <int kLanes>
__device__ void store(AnyFloats to, int64_t i, const Pack<float, kLanes>& values) {
  if (to.element == Element::kFloat32) static_cast<Pack<float, kLanes>*>(to.data)[i] = values;
  if (to.element == Element::kFloat16) static_cast<Pack<__half, kLanes>*>(to.data)[i] = converted<__half>(values);
  if (to.element == Element::kBFloat16)
    static_cast<Pack<__nv_bfloat16, kLanes>*>(to.data)[i] = converted<__nv_bfloat16>(values);
}

/// (x + other - mean) * inverse
template <int kLanes>
__device__ Pack<float, kLanes> standardised(const LayerNormRows& in, int64_t i, float mean, float inverse) {
  Pack<float, kLanes> values = load<kLanes>(in.x, i);
  const Pack<float, kLanes> other = in.other.data != nullptr ? load<kLanes>(in.other, i) : Pack<float, kLanes>{};
  for (int k = 0; k < kLanes; ++k) values.lane[k] = (values.lane[k] + other.lane[k] - mean) * inverse;
  return values;
}

__device__ float row_mean(float sum, int channels) {
  for (int mask = kWarp / 2; mask > 0; mask /= 2) sum += __shfl_xor_sync(~0U, sum, mask);
  return sum / static_cast<float>(channels);
}

template <int kLanes>
__global__ void normalise_row(LayerNormRows in, const float* __restrict__ bias, float epsilon, AnyFloats y) {
  const int64_t row = thread_number() / kWarp;
  if (row >= in.rows) return;
  const int packs = in.channels / kLanes, first = threadIdx.x % kWarp;
  float sum = 0, squares = 0;
  for (int p = first; p < packs; p += kWarp) {
    for (const float value : standardised<kLanes>(in, row * packs + p, 0, 1).lane) sum += value;
  }
  const float mean = row_mean(sum, in.channels);
  for (int p = first; p < packs; p += kWarp) {
    for (const float value : standardised<kLanes>(in, row * packs + p, mean, 1).lane) squares += value * value;
  }
  const float inverse = 1 / sqrtf(row_mean(squares, in.channels) + epsilon);
  for (int p = first; p < packs; p += kWarp) {
    Pack<float, kLanes> values = standardised<kLanes>(in, row * packs + p, mean, inverse);
    for (int k = 0; k < kLanes; ++k) values.lane[k] = values.lane[k] * in.weight[p * kLanes + k] + bias[p * kLanes + k];
    store(y, row * packs + p, values);
  }
  if (first < 2) in.statistics[2 * row + first] = first == 0 ? mean : inverse;
}

template <int kLanes>
__global__ void row_gradient(LayerNormRows in, LayerNormGradients out) {
  const int64_t row = thread_number() / kWarp;
  if (row >= in.rows) return;
  const int packs = in.channels / kLanes, first = threadIdx.x % kWarp;
  const float mean = in.statistics[2 * row], inverse = in.statistics[2 * row + 1];
  const auto weighted = [&](int p) {
    Pack<float, kLanes> g = load<kLanes>(out.dy, row * packs + p);
    for (int k = 0; k < kLanes; ++k) g.lane[k] *= in.weight[p * kLanes + k];
    return g;
  };
  float offset = 0, slope = 0;
  for (int p = first; p < packs; p += kWarp) {
    const Pack<float, kLanes> g = weighted(p), values = standardised<kLanes>(in, row * packs + p, mean, inverse);
    for (int k = 0; k < kLanes; ++k) {
      offset += g.lane[k];
      slope += g.lane[k] * values.lane[k];
    }
  }
  offset = row_mean(offset, in.channels);
  slope = row_mean(slope, in.channels);
  for (int p = first; p < packs; p += kWarp) {
    Pack<float, kLanes> g = weighted(p);
    const Pack<float, kLanes> values = standardised<kLanes>(in, row * packs + p, mean, inverse);
    for (int k = 0; k < kLanes; ++k) g.lane[k] = (g.lane[k] - offset - values.lane[k] * slope) * inverse;
    store(out.dx, row * packs + p, g);
    if (out.dother.data != nullptr) store(out.dother, row * packs + p, g);
  }
}

/// Here a thread keeps its channels, and strides down the rows of its slot.
template <int kLanes>
__global__ void weight_gradient(LayerNormRows in, LayerNormGradients out) {
  const int packs = in.channels / kLanes;
  const int64_t slot = thread_number() / packs, p = thread_number() % packs;
  if (slot >= out.slots) return;
  Pack<float, kLanes> dweight{}, dbias{};
#pragma unroll 2
  for (int64_t row = slot; row < in.rows; row += out.slots) {
    const Pack<float, kLanes> g = load<kLanes>(out.dy, row * packs + p),
                              values = standardised<kLanes>(in, row * packs + p, in.statistics[2 * row],
                                                            in.statistics[2 * row + 1]);
    for (int k = 0; k < kLanes; ++k) {
      dweight.lane[k] += g.lane[k] * values.lane[k];
      dbias.lane[k] += g.lane[k];
    }
  }
  store({out.sums}, 2 * slot * packs + p, dweight);
  store({out.sums}, (2 * slot + 1) * packs + p, dbias);
}

}  // namespace

void layer_norm_forward(const LayerNormRows& in, const float* bias, float epsilon, AnyFloats y, void* stream) {
  launch(in.channels % 4 == 0 ? normalise_row<4> : normalise_row<1>, blocks_for(in.rows * kWarp), kThreads, stream, in,
         bias, epsilon, y);
}

void layer_norm_backward(const LayerNormRows& in, const LayerNormGradients& out, void* stream) {
  const int lanes = in.channels % 4 == 0 ? 4 : 1;
  launch(lanes == 4 ? row_gradient<4> : row_gradient<1>, blocks_for(in.rows * kWarp), kThreads, stream, in, out);
  launch(lanes == 4 ? weight_gradient<4> : weight_gradient<1>, blocks_for(int64_t{out.slots} * in.channels / lanes),
         kThreads, stream, in, out);
}

}  // namespace lockstep::kernels
