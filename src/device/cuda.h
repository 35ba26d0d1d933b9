// All that lockstep asks of the CUDA runtime. The build links cuda.cpp or no_cuda.cpp.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace lockstep {

struct DeviceInfo {
  std::string name;
  int64_t memory_bytes = 0;
  bool has_fast_bf16 = false;
};

namespace cuda {

struct Streams {
  c10::Stream compute, copy;
};

/// Of the runtime, as in "13.0"; or "none".
std::string release();

/// Visible GPUs.
int64_t count();

DeviceInfo describe(c10::Device device);

/// Makes `device` and the returned compute stream current on this thread.
Streams start(c10::Device device);

/// The current stream of `device` as a cudaStream_t, for our own kernels; null for the CPU.
void* current_stream(c10::Device device);

/// Names a stretch of this thread's time for Nsight, until the result is dropped.
std::shared_ptr<void> nvtx_range(const std::string& name);

/// A point in the work of a stream, which a captured graph passes again at each replay.
struct Milestone {
  std::function<void()> pass;

  /// What the function queues goes on a stream of its own, and waits for the last passing only.
  std::function<void(const std::function<void()>&)> then;
};

Milestone make_milestone();

/// The most that LibTorch has held of the GPU's memory.
int64_t peak_bytes(c10::Device device);

/// Records the kernels that a function launches, without running them, and returns a function that replays them.
using Recorder = std::function<std::function<void()>(const std::function<void()>&)>;

/// A recorder whose graphs share one memory pool. So a replay may overwrite what another graph returned.
Recorder make_recorder();

}  // namespace cuda
}  // namespace lockstep
