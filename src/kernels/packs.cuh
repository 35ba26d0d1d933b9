// What the kernels share: loads and stores of several neighbouring elements at once, sums over a warp, and dropout.
#pragma once

#include "kernels/kernels.h"
#include "kernels/launch.cuh"

namespace lockstep::kernels {

constexpr int kThreads = 256;
constexpr int kWarp = 32;

template <class T, int kLanes>
struct alignas(sizeof(T) * kLanes) Pack {
  T lane[kLanes];
};

inline dim3 blocks_for(int64_t threads) { return dim3((threads + kThreads - 1) / kThreads); }
__device__ inline int64_t thread_number() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }

template <class To, class From, int kLanes>
__device__ Pack<To, kLanes> converted(const Pack<From, kLanes> from) {
  Pack<To, kLanes> to;
  for (int k = 0; k < kLanes; ++k) to.lane[k] = static_cast<float>(from.lane[k]);
  return to;
}

/// Pack number `i`; zeros if the floats are absent.
template <int kLanes>
__device__ Pack<float, kLanes> load(AnyFloats from, int64_t i) {
  if (from.data == nullptr) return {};
  if (from.element == Element::kFloat32) return static_cast<const Pack<float, kLanes>*>(from.data)[i];
  if (from.element == Element::kFloat16)
    return converted<float>(static_cast<const Pack<__half, kLanes>*>(from.data)[i]);
  return converted<float>(static_cast<const Pack<__nv_bfloat16, kLanes>*>(from.data)[i]);
}

template <int kLanes>
__device__ void store(AnyFloats to, int64_t i, const Pack<float, kLanes>& values) {
  if (to.data == nullptr) return;
  if (to.element == Element::kFloat32) static_cast<Pack<float, kLanes>*>(to.data)[i] = values;
  if (to.element == Element::kFloat16) static_cast<Pack<__half, kLanes>*>(to.data)[i] = converted<__half>(values);
  if (to.element == Element::kBFloat16)
    static_cast<Pack<__nv_bfloat16, kLanes>*>(to.data)[i] = converted<__nv_bfloat16>(values);
}

__device__ inline float load_one(AnyFloats from, int64_t i) { return load<1>(from, i).lane[0]; }
__device__ inline void store_one(AnyFloats to, int64_t i, float value) { store<1>(to, i, {{value}}); }

/// All lanes of a warp must call it, and all get the sum.
__device__ inline float warp_sum(float mine) {
  for (int mask = kWarp / 2; mask > 0; mask /= 2) mine += __shfl_xor_sync(~0U, mine, mask);
  return mine;
}

/// Likewise for a block of `kSize` threads.
template <int kSize>
__device__ float block_sum(float mine) {
  __shared__ float of_warps[kSize / kWarp];
  const int lane = threadIdx.x % kWarp;
  const float of_warp = warp_sum(mine);
  __syncthreads();  // All have read the sums of the call before.
  if (lane == 0) of_warps[threadIdx.x / kWarp] = of_warp;
  __syncthreads();
  return warp_sum(lane < kSize / kWarp ? of_warps[lane] : 0);
}

__device__ inline float sigmoid(float value) { return 1 / (1 + expf(-value)); }

__device__ inline float silu_slope(float value) {
  const float open = sigmoid(value);
  return open * (1 + value * (1 - open));
}

/// A NaN passes, so that the step is skipped.
__device__ inline float activated(float value, Activation activation) {
  if (activation == Activation::kSilu) return value * sigmoid(value);
  return activation == Activation::kRelu && value < 0 ? 0 : value;
}

/// What dropout multiplies the element at `place` by. One number of SplitMix64 serves four neighbours.
__device__ inline float dropout_factor(const DropoutMask& mask, uint64_t place) {
  if (mask.key == nullptr) return 1;
  uint64_t z = static_cast<uint64_t>(__ldg(mask.key)) + (place / 4 + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return ((z ^ (z >> 31)) >> (place % 4 * 16) & 0xffff) < mask.threshold ? 0 : mask.scale;
}

/// Calls `run.template operator()<T, kLanes>()`, with 16 bytes of lanes where the channels allow it.
template <class Run>
void with_packs(Element element, int channels, const Run& run) {
  const auto of = [&]<class T> {
    constexpr int kWidest = 16 / sizeof(T);
    if (channels % kWidest == 0) return run.template operator()<T, kWidest>();
    run.template operator()<T, 1>();
  };
  if (element == Element::kBFloat16) return of.template operator()<__nv_bfloat16>();
  if (element == Element::kFloat16) return of.template operator()<__half>();
  of.template operator()<float>();
}

}  // namespace lockstep::kernels
