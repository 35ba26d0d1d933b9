#include "device/cuda.h"

#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <fmt/format.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <memory>

namespace lockstep::cuda {

std::string release() { return fmt::format("{}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10); }

int64_t count() { return c10::cuda::device_count(); }

DeviceInfo describe(c10::Device device) {
  const cudaDeviceProp& properties = *at::cuda::getDeviceProperties(device.index());
  return {properties.name, static_cast<int64_t>(properties.totalGlobalMem), properties.major >= 8};
}

Streams start(c10::Device device) {
  ::setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", 0);  // What cuBLAS needs to repeat exactly.
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::set_device(device.index());
  // The default stream cannot be captured, and a graph's warm-up must run on the stream that captures it.
  const c10::cuda::CUDAStream compute = c10::cuda::getStreamFromPool();
  c10::cuda::setCurrentCUDAStream(compute);
  return {compute, c10::cuda::getStreamFromPool()};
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
  return {pass, [event, side](const std::function<void()>& queue) {
            C10_CUDA_CHECK(cudaStreamWaitEvent(side, event.get()));
            const c10::cuda::CUDAStreamGuard on_the_side(side);
            queue();
          }};
}

int64_t peak_bytes(c10::Device device) {
  return c10::cuda::CUDACachingAllocator::getDeviceStats(device.index()).reserved_bytes[0].peak;
}

Recorder make_recorder() {
  return [pool = at::cuda::graph_pool_handle()](const std::function<void()>& work) -> std::function<void()> {
    c10::cuda::device_synchronize();
    c10::cuda::CUDACachingAllocator::emptyCache();  // The pool cannot reuse what the warm-up left cached.
    const auto graph = std::make_shared<at::cuda::CUDAGraph>();
    graph->capture_begin(pool, cudaStreamCaptureModeThreadLocal);  // Loader and NCCL threads go on calling CUDA.
    try {
      work();
    } catch (...) {
      // While the stream captures, freeing tensors on the way out would fail too, and hide this error.
      cudaGraph_t abandoned = nullptr;
      cudaStreamEndCapture(c10::cuda::getCurrentCUDAStream(), &abandoned);
      throw;
    }
    graph->capture_end();
    return [graph] { graph->replay(); };
  };
}

}  // namespace lockstep::cuda
