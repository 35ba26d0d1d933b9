// The hollow GPU: a stand-in for CUDA and its libraries, which is loaded with LD_PRELOAD. LibTorch's real CUDA back end
// runs on top of it, with its allocator, graphs and process group. docs/gpus.md says what it shows and how to set it.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>
#include <string>

namespace hollow {

/// From the variables HOLLOW_GPU_*.
struct Settings {
  int count, capability, driver;
  size_t memory;
  bool computes;  ///< If not, device memory stays zero, and a step of any size takes no time.
  std::string fault;
  int faulty_device;  ///< -1 for all.
};

const Settings& settings();

/// Whether this kind of fault is wanted here, for a kernel or call of this name.
bool is_faulty(const std::string& kind, const std::string& name = {});

std::unique_lock<std::recursive_mutex> lock();

/// Adds a line to the log.
void note(const std::string& line);

/// Notes a call that a real GPU would refuse, and returns `error`.
cudaError_t refuse(cudaError_t error, const std::string& what);

/// Sets what `cudaGetLastError` returns, and returns it too.
cudaError_t fail(cudaError_t error);

/// The host faults on device memory, as it would with a real GPU. This gives the same bytes at another address.
char* readable(const void* address);

/// For our own kernels, whose arguments hold device addresses.
void with_device_memory_open(const std::function<void()>& work);

struct Node {
  std::string name;  ///< Empty for the work of an operator, whose kernels have been counted by themselves.
  std::function<void()> effect;
};

/// Adds `node` to the graph that `stream` is capturing, or else does its work at once.
cudaError_t enqueue(cudaStream_t stream, Node node);

bool is_capturing(cudaStream_t stream);

/// For calls that may not be made during a capture.
cudaError_t blocking_call(const std::string& what);

/// Notes that the host waits until the device has nothing left to do.
cudaError_t drain(const std::string& what);

/// From now on, the operators that this thread calls are worked out too.
void intercept_this_thread();

/// While it is set, copies and fills on the device are counted but not done, since their operator is done as a whole.
inline thread_local bool inside_operator = false;

template <class Handle>
Handle fresh_handle() {
  return reinterpret_cast<Handle>(new char);
}

}  // namespace hollow

// For calls whose arguments matter little. The assembler name gets round the headers' own declarations.
#define STAND_IN(name, ...)                                 \
  extern "C" int hollow_##name(__VA_ARGS__) __asm__(#name); \
  int hollow_##name(__VA_ARGS__)
#define SUCCEEDS(name) \
  STAND_IN(name) { return 0; }
