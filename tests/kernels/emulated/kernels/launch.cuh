// Stands in for src/kernels/launch.cuh, so that the .cu files compile as plain C++ and run on the CPU.
#pragma once

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include <cmath>
#include <tuple>
#include <typeinfo>
#include <utility>

#include "kernels/emulated/threads.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are CUDA's.
#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)
#define __syncthreads() emulation::wait_for_block(__FILE__, __LINE__)

struct __half : c10::Half {
  using Half::Half;
};

struct __nv_bfloat16 : c10::BFloat16 {
  using BFloat16::BFloat16;
};

struct dim3 : emulation::Shape {
  explicit dim3(int64_t x = 1, int64_t y = 1) : Shape{static_cast<unsigned>(x), static_cast<unsigned>(y)} {}
};

using emulation::blockIdx, emulation::threadIdx;

inline float rsqrtf(float value) { return 1 / std::sqrt(value); }

inline void __threadfence() {}
template <class Integer>
void atomicAdd(Integer* counter, Integer amount) {
  *counter += amount;
}

inline unsigned atomicInc(unsigned* counter, unsigned last) {
  return std::exchange(*counter, *counter >= last ? 0 : *counter + 1);
}

template <class Number>
Number __ldg(const Number* place) {
  return *place;
}

inline float __ldcg(const float* place) { return *place; }

/// A double holds any float or int exactly.
template <class Number>
Number __shfl_xor_sync(unsigned, Number value, unsigned mask) {
  return static_cast<Number>(emulation::exchange_in_warp(value, mask));
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace emulation {

template <class... Parameters>
Binder binder_of(void (*kernel)(Parameters...)) {
  return [kernel](void* const* places) -> std::function<void()> {
    const auto arguments = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::tuple{*static_cast<const Parameters*>(places[kIndex])...};
    }(std::index_sequence_for<Parameters...>());
    return [kernel, arguments] { std::apply(kernel, arguments); };
  };
}

/// Puts a kernel into the catalogue when the program starts.
template <auto kKernel>
struct Listed {
  // NOLINTNEXTLINE(bugprone-throwing-static-initialization)
  static inline const bool kDone = catalogue().emplace(kernel_name(typeid(Listed).name()), binder_of(kKernel)).second;
};

}  // namespace emulation

namespace lockstep::kernels {

inline float fast_exp2(float x) { return std::exp2(x); }
inline float fast_reciprocal(float x) { return 1 / x; }

template <auto kKernel, class... Arguments>
void launch(dim3 grid, int threads, void*, Arguments... arguments) {
  static_cast<void>(emulation::Listed<kKernel>::kDone);
  const auto run = [=] { emulation::run_grid(grid, threads, [&] { kKernel(arguments...); }); };
  if (emulation::settings().observer) emulation::settings().observer(run);
  run();
}

}  // namespace lockstep::kernels
