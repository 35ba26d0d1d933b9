// Stands in for src/kernels/launch.cuh, and runs CUDA kernels on the CPU: a block at a time, each thread a fiber.
// It checks indexing and arithmetic. It says nothing of speed, or of races between threads that a GPU runs at once.
#pragma once

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are CUDA's.
#define __global__
#define __device__
#define __shared__ static

using __half = c10::Half;
using __nv_bfloat16 = c10::BFloat16;

struct dim3 {
  explicit dim3(int64_t x = 1, int64_t y = 1) noexcept : x(x), y(y) {}
  unsigned x, y;
};

inline dim3 threadIdx, blockIdx, gridDim;

namespace emulation {

struct Fiber {
  ucontext_t context{};
  std::vector<char> stack = std::vector<char>(size_t{1} << 16);
  bool done = false;
  double shuffled = 0;  ///< Holds any float or int exactly.
};

inline ucontext_t scheduler;
inline std::vector<Fiber> fibers;
inline std::function<void()> kernel;

/// Runs every thread up to its next barrier, again and again, until all have returned.
inline void run_block() {
  for (Fiber& fiber : fibers) {
    getcontext(&fiber.context);
    fiber.context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
    fiber.context.uc_link = &scheduler;
    fiber.done = false;
    const auto body = [] {
      kernel();
      fibers[threadIdx.x].done = true;
    };
    makecontext(&fiber.context, body, 0);
  }
  while (!std::ranges::all_of(fibers, &Fiber::done)) {
    for (threadIdx.x = 0; threadIdx.x < fibers.size(); ++threadIdx.x) {
      if (!fibers[threadIdx.x].done) swapcontext(&scheduler, &fibers[threadIdx.x].context);
    }
  }
}

}  // namespace emulation

inline void __syncthreads() { swapcontext(&emulation::fibers[threadIdx.x].context, &emulation::scheduler); }

inline void atomicAdd(int* counter, int amount) { *counter += amount; }

template <class Number>
Number __shfl_xor_sync(unsigned, Number value, unsigned mask) {
  emulation::fibers[threadIdx.x].shuffled = value;
  __syncthreads();
  const auto other = static_cast<Number>(emulation::fibers[threadIdx.x ^ mask].shuffled);
  __syncthreads();
  return other;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace lockstep::kernels {

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 grid, int threads, void*, Arguments... arguments) {
  emulation::kernel = [&] { kernel(arguments...); };
  emulation::fibers.resize(threads);
  gridDim = grid;
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) emulation::run_block();
  }
}

}  // namespace lockstep::kernels
