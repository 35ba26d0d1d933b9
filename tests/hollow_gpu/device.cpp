// What the hollow GPU says it is, and its log and its faults.
#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <utility>

#include "hollow_gpu/gpu.h"

namespace hollow {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
thread_local int current_device = 0;

std::string variable(const std::string& name, const char* usual) {
  const char* value = std::getenv(("HOLLOW_GPU_" + name).c_str());
  return value != nullptr ? value : usual;
}

/// Those of an A100, but for its memory and its compute capability.
cudaDeviceProp properties_of(int device) {
  cudaDeviceProp p{};
  std::strcpy(p.name, "Hollow GPU");
  p.uuid.bytes[0] = static_cast<char>(device);
  p.major = settings().capability / 10;
  p.minor = settings().capability % 10;
  p.totalGlobalMem = settings().memory;
  p.warpSize = 32;
  p.multiProcessorCount = 108;
  p.l2CacheSize = 40 << 20;
  p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = 1024;
  p.maxThreadsDim[2] = 64;
  p.maxGridSize[0] = 0x7fffffff;
  p.maxGridSize[1] = p.maxGridSize[2] = 65535;
  p.maxThreadsPerMultiProcessor = 2048;
  p.maxBlocksPerMultiProcessor = 32;
  p.regsPerBlock = p.regsPerMultiprocessor = 65536;
  p.sharedMemPerBlock = 48 << 10;
  p.sharedMemPerBlockOptin = 163 << 10;
  p.sharedMemPerMultiprocessor = 164 << 10;
  return p;
}

}  // namespace

const Settings& settings() {
  static const Settings& instance = *new Settings{.count = std::stoi(variable("COUNT", "1")),
                                                  .capability = std::stoi(variable("CAPABILITY", "80")),
                                                  .driver = std::stoi(variable("DRIVER", "13000")),
                                                  .memory = std::stoul(variable("MB", "81920")) << 20,
                                                  .computes = variable("COMPUTES", "1") == "1",
                                                  .fault = variable("FAULT", ""),
                                                  .faulty_device = std::stoi(variable("FAULTY_DEVICE", "-1"))};
  return instance;
}

bool is_faulty(const std::string& kind, const std::string& name) {
  const Settings& wanted = settings();
  if (!wanted.fault.starts_with(kind) || (wanted.faulty_device >= 0 && wanted.faulty_device != current_device))
    return false;
  return wanted.fault == kind || name.find(wanted.fault.substr(kind.size() + 1)) != std::string::npos;
}

// These two are never destroyed, since libraries still call in while the process exits.
std::unique_lock<std::recursive_mutex> lock() {
  static std::recursive_mutex& mutex = *new std::recursive_mutex;
  return std::unique_lock(mutex);
}

void note(const std::string& line) {
  static std::ofstream& log = *new std::ofstream(variable("LOG", "/dev/null"), std::ios::app);
  const auto locked = lock();
  log << line + '\n' << std::flush;
}

cudaError_t fail(cudaError_t error) { return last_error = error; }

cudaError_t refuse(cudaError_t error, const std::string& what) {
  note("illegal " + what);
  return fail(error);
}

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  intercept_this_thread();  // Any thread that runs a rank asks this first.
  // A driver serves every minor release of its CUDA.
  if (settings().driver / 1000 < CUDART_VERSION / 1000) return fail(cudaErrorInsufficientDriver);
  *count = settings().count;
  return *count > 0 ? cudaSuccess : fail(cudaErrorNoDevice);
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = settings().driver;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* most) {
  *least = 0;
  *most = -5;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = properties_of(device);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  const cudaDeviceProp p = properties_of(device);
  const std::map<cudaDeviceAttr, size_t> known{
      {cudaDevAttrComputeCapabilityMajor, p.major},
      {cudaDevAttrComputeCapabilityMinor, p.minor},
      {cudaDevAttrMultiProcessorCount, p.multiProcessorCount},
      {cudaDevAttrWarpSize, p.warpSize},
      {cudaDevAttrMaxGridDimX, p.maxGridSize[0]},
      {cudaDevAttrMaxGridDimY, p.maxGridSize[1]},
      {cudaDevAttrMaxThreadsPerBlock, p.maxThreadsPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlock, p.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, p.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, p.sharedMemPerMultiprocessor},
      {cudaDevAttrMaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor}};
  *value = known.contains(attribute) ? static_cast<int>(known.at(attribute)) : 0;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }

CUresult cuInit(unsigned) { return settings().count > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }

/// NVRTC asks for one, and does without.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_FOUND; }

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* active) {
  *flags = 0;
  *active = 1;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(&current_device);
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace hollow
