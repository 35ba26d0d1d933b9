// Everything that lockstep asks of the CUDA runtime, behind an interface with no CUDA header. The build links either
// the files cuda*.cpp or their stand-in, no_cuda.cpp.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace lockstep {

struct DeviceInfo {
  std::string name;
  int64_t memory_bytes = 0;
  bool has_fast_bf16 = false;
  int capability = 0;  ///< A GPU's compute capability, as in 90 for 9.0.
  std::string serial;  ///< Tells a GPU from others of the same model.
};

/// Captures work as CUDA graphs. All of a recorder's graphs share one memory pool, so a replay may overwrite any tensor
/// that lies in that pool.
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

  /// Runs `work` without capturing it, but puts its new tensors in the pool, most of which is free between replays.
  virtual void run_in_pool(const Work& work) = 0;
};

/// A factory of recorders. An empty function means that the step is not captured.
using MakeRecorder = std::function<std::unique_ptr<Recorder>()>;

namespace cuda {

struct Streams {
  c10::Stream compute, copy;
};

/// The release of the CUDA runtime, as in "13.0", or "none" in a build without CUDA.
std::string release();

/// The CUDA release that the driver supports, with the driver's own version if that is known, as in "13.0 (580.65.06)".
/// It is "none" without a driver.
std::string driver_release();

/// Says why the driver's GPUs cannot be used, and what to do. The result is empty if they can be used, if there are
/// none, or if there is no driver.
std::string driver_problem();

/// Says why LibTorch cannot run on this GPU, and what to do. The result is empty if it can.
std::string device_problem(c10::Device device);

/// Says why NVRTC, which cuDNN and LibTorch use, cannot compile a kernel. The result is empty if it can. This needs no
/// GPU.
std::string compiler_problem();

/// The number of visible GPUs that the driver can use.
int64_t count();

DeviceInfo describe(c10::Device device);

/// Makes `device` and the returned compute stream current on this thread.
Streams start(c10::Device device);

/// Whether this process has called `start`.
bool has_started();

/// The stream for work beside the compute stream's, which yields to it. There is none on the CPU, or before `start`.
std::optional<c10::Stream> side_stream(c10::Device device);

/// Whether that stream is the current one.
bool is_on_side_stream(c10::Device device);

/// The current stream of `device` as a cudaStream_t, for our own kernels; null for the CPU.
void* current_stream(c10::Device device);

/// Opens a named NVTX range on this thread, which Nsight shows. The range ends when the result is destroyed.
std::shared_ptr<void> nvtx_range(const std::string& name);

/// A CUDA event that marks a point in a stream's work. A captured graph records it again at each replay.
struct Milestone {
  /// Records the event on the current stream.
  std::function<void()> pass;

  /// Calls the given function with a side stream current. That stream waits only for the latest `pass`.
  std::function<void(const std::function<void()>&)> then;
};

Milestone make_milestone();

/// The most GPU memory that LibTorch has reserved at one time.
int64_t peak_bytes(c10::Device device);

/// The number of allocations for which LibTorch found no room, whether or not they ended in an error.
int64_t failed_allocations(c10::Device device);

/// Gives back the memory that LibTorch has cached, and starts counting its peak again.
void release_cache(c10::Device device);

/// Whether a kernel has faulted, after which this process cannot use the GPU any more.
bool has_crashed();

/// Makes a recorder for the current device and stream.
std::unique_ptr<Recorder> make_recorder();

}  // namespace cuda
}  // namespace lockstep
