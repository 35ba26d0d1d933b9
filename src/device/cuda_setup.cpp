// Finds out which driver and GPUs this machine has, and explains why they cannot be used if they cannot.
#include <ATen/ATen.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <fstream>

#include "core/hash.h"
#include "core/text.h"
#include "device/cuda.h"

namespace lockstep::cuda {
namespace {

/// CUDA numbers its releases as 1000 * major + 10 * minor.
std::string release_text(int number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

int release_of_driver() {
  int number = 0;
  return cudaDriverGetVersion(&number) == cudaSuccess ? number : 0;
}

/// Asks the driver itself whether there is a GPU, because the runtime refuses an old driver before it looks for any. A
/// login node may have an old driver and no GPU.
bool driver_has_gpus() {
  void* driver = ::dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == nullptr) return false;

  const auto initialise = reinterpret_cast<int (*)(unsigned)>(::dlsym(driver, "cuInit"));
  return initialise != nullptr && initialise(/*flags=*/0) != cudaErrorNoDevice;
}

struct GpuCount {
  int gpus;
  cudaError_t error;
};

GpuCount count_gpus() {
  int found = 0;
  const cudaError_t error = cudaGetDeviceCount(&found);
  static_cast<void>(cudaGetLastError());
  return {.gpus = error == cudaSuccess ? found : 0, .error = error};
}

}  // namespace

std::string release() { return release_text(CUDART_VERSION); }

std::string driver_release() {
  if (release_of_driver() == 0) return "none";

  std::string driver_version;
  std::ifstream("/sys/module/nvidia/version") >> driver_version;
  return release_text(release_of_driver()) + (driver_version.empty() ? "" : " (" + driver_version + ")");
}

int64_t count() { return count_gpus().gpus; }

std::string driver_problem() {
  const cudaError_t error = count_gpus().error;
  if (error == cudaSuccess || error == cudaErrorNoDevice || error == cudaErrorStubLibrary) return {};
  if (release_of_driver() == 0 || !driver_has_gpus()) return {};

  if (error == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the NVIDIA driver is too old: it supports CUDA {}, and this torch needs {}. Install driver 580 or newer",
        driver_release(), release());
  }
  return fmt::format(
      "the NVIDIA driver does not start: {}. See whether nvidia-smi works; after an update of the driver, "
      "restart the machine",
      cudaGetErrorString(error));
}

DeviceInfo describe(c10::Device device) {
  const cudaDeviceProp& gpu = *at::cuda::getDeviceProperties(device.index());
  return {.name = gpu.name,
          .memory_bytes = static_cast<int64_t>(gpu.totalGlobalMem),
          .has_fast_bf16 = gpu.major >= 8,
          .capability = 10 * gpu.major + gpu.minor,
          .serial = to_hex(hash_bytes({gpu.uuid.bytes, sizeof gpu.uuid.bytes}))};
}

std::string device_problem(c10::Device device) try {
  static_cast<void>(at::ones(1, device).item<float>());
  return {};
} catch (const c10::Error& error) {
  constexpr int kOldestCapability = 75;
  const DeviceInfo gpu = describe(device);
  const std::string cause =
      gpu.capability < kOldestCapability
          ? fmt::format("its compute capability is {}.{}, and this torch needs 7.5 or more. Use a newer GPU",
                        gpu.capability / 10, gpu.capability % 10)
          : first_line(error.what()) + ". See with nvidia-smi whether another program has it";
  return fmt::format("torch cannot use GPU {} ({}): {}", device.index(), gpu.name, cause);
}

std::string compiler_problem() {
  nvrtcProgram program = nullptr;
  nvrtcResult result = nvrtcCreateProgram(&program, "__global__ void idle() {}", "idle.cu", /*numHeaders=*/0,
                                          /*headers=*/nullptr, /*includeNames=*/nullptr);
  if (result == NVRTC_SUCCESS) result = nvrtcCompileProgram(program, /*numOptions=*/0, /*options=*/nullptr);
  nvrtcDestroyProgram(&program);

  if (result == NVRTC_SUCCESS) return {};
  return fmt::format("NVRTC cannot compile a kernel ({}). Install torch again", nvrtcGetErrorString(result));
}

}  // namespace lockstep::cuda
