// Kernels are checked against the hardware's limits and counted. Ours are then run by their emulation.
#include <cuda.h>

#include <map>

#include "hollow_gpu/gpu.h"
#include "kernels/emulated/threads.h"

namespace hollow {
namespace {

struct Configuration {
  dim3 grid, block;
  size_t shared;
  cudaStream_t stream;
};

thread_local Configuration pushed;

/// By the address of each kernel's stub on the host.
std::map<const void*, const char*>& symbols() {
  static auto& instance = *new std::map<const void*, const char*>;
  return instance;
}

const std::string& our_name_of(const void* kernel) {
  static auto& names = *new std::map<const void*, std::string>;
  if (!names.contains(kernel)) names[kernel] = emulation::kernel_name(symbols().at(kernel));
  return names[kernel];
}

cudaError_t launch(const void* kernel, dim3 grid, dim3 block, void* const* arguments, cudaStream_t stream) {
  constexpr int kOldestOfTorch = 75;
  const auto locked = lock();
  const std::string& ours = our_name_of(kernel);
  const std::string name = ours.empty() ? symbols().at(kernel) : "lockstep " + ours;
  const unsigned threads = block.x * block.y * block.z;
  const auto within = [](unsigned value, unsigned most) { return value >= 1 && value <= most; };
  if (!within(grid.x, 0x7fffffff) || !within(grid.y, 65535) || !within(grid.z, 65535) || !within(threads, 1024))
    return refuse(cudaErrorInvalidConfiguration, "size of the launch of " + name);
  if (settings().capability < kOldestOfTorch || is_faulty("launch", name)) return fail(cudaErrorNoKernelImageForDevice);
  if (is_faulty("memory", name)) return fail(cudaErrorMemoryAllocation);
  if (ours.empty() || !settings().computes) return enqueue(stream, {name, {}});

  const std::function<void()> call = emulation::catalogue().at(ours)(arguments);
  if (is_faulty("wrong", name)) block.x = 0;
  const auto run = [=] { with_device_memory_open([&] { emulation::run_grid({grid.x, grid.y}, block.x, call); }); };
  return enqueue(stream, {name, run});
}

}  // namespace

// The calls that nvcc generates, and those for kernels that are compiled at run time.
extern "C" {

void** __cudaRegisterFatBinary(void*) { return fresh_handle<void**>(); }

void __cudaRegisterFunction(void**, const char* stub, char*, const char* symbol) {
  const auto locked = lock();
  symbols()[stub] = symbol;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  pushed = {grid, block, shared, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream) {
  *grid = pushed.grid;
  *block = pushed.block;
  *shared = pushed.shared;
  *stream = pushed.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* stub) {
  *kernel = stub;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t,
                               cudaStream_t stream) {
  return launch(kernel, grid, block, arguments, stream);
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t, cudaStream_t stream) {
  return launch(kernel, grid, block, arguments, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  return launch(kernel, config->gridDim, config->blockDim, arguments, config->stream);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char*) {
  *function = fresh_handle<CUfunction>();
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        CUstream stream, void**, void**) {
  return static_cast<CUresult>(enqueue(stream, {"a kernel compiled at run time", {}}));
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  *attributes = {.maxThreadsPerBlock = 1024, .numRegs = 32};
  attributes->ptxVersion = attributes->binaryVersion = settings().capability;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t, unsigned) {
  *blocks = 2;
  return cudaSuccess;
}

}  // extern "C"

SUCCEEDS(cudaFuncSetAttribute)
SUCCEEDS(cuModuleLoadData)
SUCCEEDS(__cudaRegisterFatBinaryEnd)
SUCCEEDS(__cudaUnregisterFatBinary)
SUCCEEDS(__cudaRegisterVar)

}  // namespace hollow
