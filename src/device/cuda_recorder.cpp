#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/util/ScopeExit.h>

#include "device/cuda.h"

namespace lockstep::cuda {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;

// The loader's and NCCL's threads go on calling CUDA.
constexpr cudaStreamCaptureMode kCaptureMode = cudaStreamCaptureModeThreadLocal;

struct NoWarnings : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

class GraphRecorder : public Recorder {
 public:
  GraphRecorder() { allocator::createOrIncrefPool(stream_.device_index(), pool_); }
  ~GraphRecorder() override { allocator::releasePool(stream_.device_index(), pool_); }

  Work record(const Work& work) override {
    release_warm_up();
    const auto graph = std::make_shared<at::cuda::CUDAGraph>();
    graph->capture_begin(pool_, kCaptureMode);
    try {
      work();
      cudaStreamCaptureStatus status{};
      C10_CUDA_CHECK(cudaStreamIsCapturing(stream_, &status));
      TORCH_CHECK(status == cudaStreamCaptureStatusActive, "a call was made that CUDA does not allow in a graph");
    } catch (...) {
      abandon(*graph);
      throw;
    }
    graph->capture_end();
    return [graph] { graph->replay(); };
  }

  void run_in_pool(const Work& work) override {
    release_warm_up();
    const c10::DeviceIndex device = stream_.device_index();
    allocator::beginAllocateToPool(device, pool_, [this](cudaStream_t stream) { return stream == stream_.stream(); });
    const auto leave = c10::make_scope_exit([&] {
      allocator::endAllocateToPool(device, pool_);
      allocator::releasePool(device, pool_);
    });
    work();
  }

 private:
  /// The pool cannot take over what uncaptured work has left cached, and LibTorch does not free that to make room for
  /// it.
  static void release_warm_up() {
    c10::cuda::device_synchronize();
    allocator::emptyCache();
  }

  /// LibTorch takes its allocator and its generator out of their capturing state only when a capture ends well. So the
  /// spoilt one is ended behind its back, and it is given an empty one.
  void abandon(at::cuda::CUDAGraph& graph) const {
    cudaGraph_t unfinished = nullptr;
    if (cudaStreamEndCapture(stream_, &unfinished) == cudaSuccess) cudaGraphDestroy(unfinished);
    static_cast<void>(cudaGetLastError());

    NoWarnings silence;
    const c10::WarningUtils::WarningHandlerGuard of_an_empty_graph(&silence);
    C10_CUDA_CHECK(cudaStreamBeginCapture(stream_, kCaptureMode));
    graph.capture_end();
  }

  c10::cuda::CUDAStream stream_ = c10::cuda::getCurrentCUDAStream();
  c10::MempoolId_t pool_ = at::cuda::graph_pool_handle();
};

}  // namespace

std::unique_ptr<Recorder> make_recorder() { return std::make_unique<GraphRecorder>(); }

}  // namespace lockstep::cuda
