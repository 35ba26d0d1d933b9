// Loads and stores of several neighbouring elements at once.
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
