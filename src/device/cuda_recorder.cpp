// The `Recorder` of device/cuda.h, made of LibTorch's CUDA graphs and one private pool of its caching allocator.
#include <ATen/cuda/CUDAGraph.h>
#include <c10/core/Event.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/util/ScopeExit.h>

#include "device/cuda.h"

namespace lockstep::cuda {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;

// The loader's and NCCL's threads go on calling CUDA during a capture, so it must restrict only its own thread.
constexpr cudaStreamCaptureMode kCaptureMode = cudaStreamCaptureModeThreadLocal;

struct NoWarnings : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

class GraphRecorder : public Recorder {
 public:
  GraphRecorder() { allocator::createOrIncrefPool(stream_.device_index(), pool_); }
  ~GraphRecorder() override { allocator::releasePool(stream_.device_index(), pool_); }

  Work record(const Work& work) override {
    release_cached_memory();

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
    release_cached_memory();

    const c10::DeviceIndex device = stream_.device_index();
    allocator::beginAllocateToPool(
        device, pool_, [this](cudaStream_t stream) { return stream == stream_.stream() || stream == side_.stream(); });
    const auto leave_pool = c10::make_scope_exit([&] {
      allocator::endAllocateToPool(device, pool_);
      allocator::releasePool(device, pool_);
    });

    work();
  }

 private:
  /// Frees the memory that uncaptured work has left in LibTorch's cache. The pool cannot take that memory over, and
  /// LibTorch does not free it to make room for the pool.
  static void release_cached_memory() {
    c10::cuda::device_synchronize();
    allocator::emptyCache();
  }

  /// Cleans up after a failed capture. LibTorch takes its allocator and its generator out of their capturing state only
  /// when a capture succeeds. So we end the failed capture directly through CUDA, and let LibTorch end an empty one.
  void abandon(at::cuda::CUDAGraph& graph) const {
    // A backward pass that stopped half-way has left the side stream in the capture, which cannot end that way.
    cudaStreamCaptureStatus of_side{};
    if (cudaStreamIsCapturing(side_, &of_side) == cudaSuccess && of_side == cudaStreamCaptureStatusActive) {
      c10::Event joined(at::kCUDA);
      joined.record(side_);
      joined.block(stream_);
    }

    cudaGraph_t unfinished = nullptr;
    if (cudaStreamEndCapture(stream_, &unfinished) == cudaSuccess) cudaGraphDestroy(unfinished);
    static_cast<void>(cudaGetLastError());

    NoWarnings silence;
    const c10::WarningUtils::WarningHandlerGuard ignore_empty_graph_warning(&silence);
    C10_CUDA_CHECK(cudaStreamBeginCapture(stream_, kCaptureMode));
    graph.capture_end();
  }

  c10::cuda::CUDAStream stream_ = c10::cuda::getCurrentCUDAStream();
  c10::cuda::CUDAStream side_{side_stream(stream_.device()).value_or(stream_)};
  c10::MempoolId_t pool_ = at::cuda::graph_pool_handle();
};

}  // namespace

std::unique_ptr<Recorder> make_recorder() { return std::make_unique<GraphRecorder>(); }

}  // namespace lockstep::cuda
