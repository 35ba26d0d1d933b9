// What the CUDA kernels share: vectorised loads and stores, sums over a warp or a block, activations and dropout.
#pragma once

#include <cstring>
#include <numbers>
#include <type_traits>

#include "kernels/kernels.h"
#include "kernels/launch.cuh"

namespace lockstep::kernels {

constexpr int kThreads = 256;  ///< The threads of a block, unless a kernel chooses its own number.
constexpr int kWarp = 32;

/// `kLanes` neighbouring elements, aligned so that one instruction loads or stores them.
template <class T, int kLanes>
struct alignas(sizeof(T) * kLanes) Pack {
  T lane[kLanes];
};

template <class Integer>
LOCKSTEP_HOST_DEVICE Integer divided_up(Integer number, Integer divisor) {
  return (number + divisor - 1) / divisor;
}

/// Loads a pack as whole words. Copied lane by lane, it would be unpacked at once, and so have to be waited for before
/// the next load could start.
template <class T, int kLanes>
class Loaded {
 public:
  Loaded() = default;

  /// An absent array gives zeros.
  __device__ Loaded(const void* packs, int64_t i) {
    if (packs != nullptr) read(packs, i);
  }

  __device__ void read(const void* packs, int64_t i) { words_ = static_cast<const Words*>(packs)[i]; }

  __device__ float operator[](int lane) const {
    const Word word = words_.lane[lane / kLanesInWord];
    const auto bits = static_cast<Bits>(word >> (lane % kLanesInWord * 8 * sizeof(T)));
    T value;
    memcpy(static_cast<void*>(&value), &bits, sizeof value);
    return value;
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;
  using Word = std::conditional_t<kLanes == 1, Bits, uint32_t>;
  static constexpr int kLanesInWord = sizeof(Word) / sizeof(T);
  using Words = Pack<Word, kLanes / kLanesInWord>;

  Words words_ = {};
};

inline dim3 blocks_for(int64_t threads) { return dim3(divided_up<int64_t>(threads, kThreads)); }
__device__ inline int64_t thread_number() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }

template <class To, class From, int kLanes>
__device__ Pack<To, kLanes> converted(const Pack<From, kLanes> from) {
  Pack<To, kLanes> to;
  for (int k = 0; k < kLanes; ++k) to.lane[k] = static_cast<float>(from.lane[k]);
  return to;
}

/// Loads pack number `i` as floats. An absent array gives zeros.
template <int kLanes>
__device__ Pack<float, kLanes> load(AnyFloats from, int64_t i) {
  if (from.data == nullptr) return {};
  if (from.element == Element::kFloat32) return static_cast<const Pack<float, kLanes>*>(from.data)[i];
  if (from.element == Element::kFloat16) {
    return converted<float>(static_cast<const Pack<__half, kLanes>*>(from.data)[i]);
  }
  return converted<float>(static_cast<const Pack<__nv_bfloat16, kLanes>*>(from.data)[i]);
}

/// Stores pack number `i` in the array's own type, unless the array is absent.
template <int kLanes>
__device__ void store(AnyFloats to, int64_t i, const Pack<float, kLanes>& values) {
  if (to.data == nullptr) return;
  if (to.element == Element::kFloat32) static_cast<Pack<float, kLanes>*>(to.data)[i] = values;
  if (to.element == Element::kFloat16) static_cast<Pack<__half, kLanes>*>(to.data)[i] = converted<__half>(values);
  if (to.element == Element::kBFloat16) {
    static_cast<Pack<__nv_bfloat16, kLanes>*>(to.data)[i] = converted<__nv_bfloat16>(values);
  }
}

__device__ inline float load_one(AnyFloats from, int64_t i) { return load<1>(from, i).lane[0]; }
__device__ inline void store_one(AnyFloats to, int64_t i, float value) { store<1>(to, i, {{value}}); }

/// Sums `value` over a warp. All of its lanes must call this, and all get the sum.
__device__ inline float warp_sum(float value) {
  for (int mask = kWarp / 2; mask > 0; mask /= 2) value += __shfl_xor_sync(~0U, value, mask);
  return value;
}

/// Sums `value` over a block of `kSize` threads. All of them must call this, and all get the sum.
template <int kSize>
__device__ float block_sum(float value) {
  __shared__ float warp_sums[kSize / kWarp];
  const int lane = threadIdx.x % kWarp;
  const float own_warp_sum = warp_sum(value);

  __syncthreads();  // Wait until all threads have read the sums of the previous call.
  if (lane == 0) warp_sums[threadIdx.x / kWarp] = own_warp_sum;
  __syncthreads();

  return warp_sum(lane < kSize / kWarp ? warp_sums[lane] : 0);
}

constexpr float kLog2E = std::numbers::log2e_v<float>;

__device__ inline float sigmoid(float value) { return fast_reciprocal(1 + fast_exp2(-kLog2E * value)); }

__device__ inline float silu_derivative(float value) {
  const float gate = sigmoid(value);
  return gate * (1 + value * (1 - gate));
}

/// Applies SiLU, or else a ReLU or nothing. A NaN passes through, so that the step is skipped.
template <bool kSilu>
__device__ float activated(float value, bool relu) {
  if (kSilu) return value * sigmoid(value);
  return relu && value < 0 ? 0 : value;
}

/// The factor by which dropout multiplies the element at `index`. One SplitMix64 draw serves four neighbouring
/// elements. The mask must have a key.
__device__ inline float dropout_factor(const DropoutMask& mask, uint64_t index) {
  uint64_t z = static_cast<uint64_t>(__ldg(mask.key)) + (index / 4 + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return ((z ^ (z >> 31)) >> (index % 4 * 16) & 0xffff) < mask.threshold ? 0 : mask.scale;
}

/// The factors of pack number `i`, which are ones if the mask has no key.
template <int kLanes>
__device__ Pack<float, kLanes> dropout_factors(const DropoutMask& mask, uint64_t i) {
  Pack<float, kLanes> factors;
  for (float& factor : factors.lane) factor = 1;
  if (mask.key == nullptr) return factors;

  for (int k = 0; k < kLanes; ++k) factors.lane[k] = dropout_factor(mask, i * kLanes + k);
  return factors;
}

/// Calls `run.template operator()<T>()` with the element's type.
template <class Run>
void with_type(Element element, const Run& run) {
  if (element == Element::kBFloat16) return run.template operator()<__nv_bfloat16>();
  if (element == Element::kFloat16) return run.template operator()<__half>();
  run.template operator()<float>();
}

/// Calls `run.template operator()<T, kLanes>()` with the element's type, and with 16 bytes of lanes if that divides the
/// channels, or else one lane.
template <class Run>
void with_packs(Element element, int channels, const Run& run) {
  with_type(element, [&]<class T> {
    constexpr int kWidest = 16 / sizeof(T);
    if (channels % kWidest == 0) return run.template operator()<T, kWidest>();
    run.template operator()<T, 1>();
  });
}

}  // namespace lockstep::kernels
