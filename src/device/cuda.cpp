#include "device/cuda.h"

#include <ATen/Context.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <nvtx3/nvToolsExt.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <memory>

namespace lockstep::cuda {
namespace {

std::atomic<bool> started = false;
std::array<std::optional<c10::Stream>, C10_COMPILE_TIME_MAX_GPUS> side_streams;

}  // namespace

Streams start(c10::Device device) {
  // cuBLAS needs a fixed workspace to repeat its results exactly.
  ::setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);

  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::set_device(device.index());
  started = true;

  // The default stream cannot be captured, and a graph's warm-up must run on the stream that captures it.
  constexpr int kAboveNormal = -1;
  const c10::cuda::CUDAStream compute = c10::cuda::getStreamFromPool(kAboveNormal);
  c10::cuda::setCurrentCUDAStream(compute);
  side_streams.at(device.index()) = c10::cuda::getStreamFromPool();
  return {.compute = compute, .copy = c10::cuda::getStreamFromPool()};
}

bool has_started() { return started; }

std::optional<c10::Stream> side_stream(c10::Device device) {
  return device.is_cuda() ? side_streams.at(device.index()) : std::nullopt;
}

bool is_on_side_stream(c10::Device device) {
  return device.is_cuda() && side_stream(device) == c10::cuda::getCurrentCUDAStream(device.index()).unwrap();
}

void* current_stream(c10::Device device) {
  return device.is_cuda() ? c10::cuda::getCurrentCUDAStream(device.index()).stream() : nullptr;
}

std::shared_ptr<void> nvtx_range(const std::string& name) {
  nvtxRangePushA(name.c_str());
  return {nullptr, [](void*) { nvtxRangePop(); }};
}

Milestone make_milestone() {
  cudaEvent_t made = nullptr;
  C10_CUDA_CHECK(cudaEventCreateWithFlags(&made, cudaEventDisableTiming));
  const std::shared_ptr<CUevent_st> event(made, cudaEventDestroy);

  const auto pass = [event] {
    const bool capturing = c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
    C10_CUDA_CHECK(cudaEventRecordWithFlags(event.get(), c10::cuda::getCurrentCUDAStream(),
                                            capturing ? cudaEventRecordExternal : cudaEventRecordDefault));
  };

  const c10::cuda::CUDAStream side = c10::cuda::getStreamFromPool(/*isHighPriority=*/true);
  const auto then = [event, side](const std::function<void()>& queue) {
    C10_CUDA_CHECK(cudaStreamWaitEvent(side, event.get()));
    const c10::cuda::CUDAStreamGuard on_the_side(side);
    queue();
  };
  return {.pass = pass, .then = then};
}

int64_t peak_bytes(c10::Device device) {
  return c10::cuda::CUDACachingAllocator::getDeviceStats(device.index()).reserved_bytes[0].peak;
}

int64_t failed_allocations(c10::Device device) {
  return c10::cuda::CUDACachingAllocator::getDeviceStats(device.index()).num_ooms;
}

void release_cache(c10::Device device) {
  c10::cuda::device_synchronize();  // After a pass that failed, the side stream may still be reading what was freed.
  c10::cuda::CUDACachingAllocator::emptyCache();
  c10::cuda::CUDACachingAllocator::resetPeakStats(device.index());
}

bool has_crashed() {
  // Clear any recoverable error first. Only a fault that CUDA cannot recover from makes the synchronisation fail.
  static_cast<void>(cudaGetLastError());
  return cudaDeviceSynchronize() != cudaSuccess;
}

}  // namespace lockstep::cuda
