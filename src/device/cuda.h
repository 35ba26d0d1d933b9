// All that lockstep asks of the CUDA runtime. The build links the files cuda*.cpp, or no_cuda.cpp.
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
  int capability = 0;  ///< Of a GPU, as in 90 for 9.0.
  std::string serial;  ///< Tells a GPU from others of its kind.
};

/// Turns work into graphs, which share one pool of memory. So a replay may overwrite whatever lies in that pool.
class Recorder {
 public:
  using Work = std::function<void()>;

  Recorder() = default;
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  virtual ~Recorder() = default;

  /// Records the kernels that `work` launches, without running them, and returns a function that replays them.
  /// If it throws, the device can still be used.
  virtual Work record(const Work& work) = 0;

  /// Runs `work` as usual, but with its new tensors in the pool, most of which is free between replays.
  virtual void run_in_pool(const Work& work) = 0;
};

/// Makes a recorder; or it is empty, if the step is not to be captured.
using MakeRecorder = std::function<std::unique_ptr<Recorder>()>;

namespace cuda {

struct Streams {
  c10::Stream compute, copy;
};

/// Of the runtime, as in "13.0"; or "none".
std::string release();

/// The CUDA release that the driver supports, and its own version if it says, as in "13.0 (580.65.06)"; or "none".
std::string driver_release();

/// Why the driver's GPUs cannot be used, and what to do. Empty if they can, or if it has none, or if there is no
/// driver.
std::string driver_problem();

/// Why LibTorch cannot run on this GPU, and what to do; empty if it can.
std::string device_problem(c10::Device device);

/// Why NVRTC, which cuDNN and LibTorch use, cannot compile a kernel; empty if it can. This needs no GPU.
std::string compiler_problem();

/// Visible GPUs that the driver can use.
int64_t count();

DeviceInfo describe(c10::Device device);

/// Makes `device` and the returned compute stream current on this thread.
Streams start(c10::Device device);

/// Whether this process has called start.
bool has_started();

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

/// How often LibTorch has found no room for a tensor, whether or not that ended in an error.
int64_t failed_allocations(c10::Device device);

/// Gives back the memory that LibTorch has cached, and starts counting its peak again.
void release_cache(c10::Device device);

/// Whether a kernel has faulted, after which this process cannot use the GPU any more.
bool has_crashed();

/// For the current device and stream.
std::unique_ptr<Recorder> make_recorder();

}  // namespace cuda
}  // namespace lockstep
