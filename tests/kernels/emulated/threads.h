// Runs the threads of a CUDA kernel on the CPU: a block at a time, each thread a fiber.
// A warp runs as far as it can before the next one starts. So a missing barrier makes the result depend on the order.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace emulation {

/// The order of the blocks of a grid, the warps of a block and the threads of a warp.
enum class Order : uint8_t { kForward, kBackward, kShuffled };

struct Settings {
  Order order = Order::kForward;
  std::string lost_barrier;  ///< As in "packs.cuh:70". The `__syncthreads` on that line does nothing.

  /// If set, it is told of each launch, as a function that repeats it.
  std::function<void(const std::function<void()>&)> observer;
};

Settings& settings();

struct Shape {
  unsigned x = 1, y = 1;
};

// NOLINTNEXTLINE(readability-identifier-naming): the names are CUDA's.
inline Shape threadIdx, blockIdx;

void run_grid(Shape grid, unsigned threads, const std::function<void()>& kernel);

// For the thread that is running:
void wait_for_block(const char* file, int line);
double exchange_in_warp(double value, unsigned lane_mask);

/// Copies a kernel's arguments from where `cudaLaunchKernel` has them, and returns the call.
using Binder = std::function<std::function<void()>(void* const*)>;

/// Every kernel, under its `kernel_name`.
std::map<std::string, Binder>& catalogue();

/// The name and template arguments of the first of our kernels in a mangled symbol; empty if there is none.
std::string kernel_name(const char* symbol);

}  // namespace emulation
