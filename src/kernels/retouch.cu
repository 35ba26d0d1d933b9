// The CUDA kernel of `retouch_images`. The operations themselves are in retouch_program.h.
#include "kernels/kernels.h"
#include "kernels/launch.cuh"

namespace lockstep::kernels {
namespace {

/// The `Team` of retouch_program.h on a GPU.
struct WholeBlock {
  static constexpr int kSize = 512;

  __device__ static int member() { return static_cast<int>(threadIdx.x); }
  __device__ static void wait() { __syncthreads(); }
  __device__ static void count(int& counter) { atomicAdd(&counter, 1); }
};

/// One block takes one image, because an operation may need statistics of all that the previous one wrote.
__global__ void __launch_bounds__(WholeBlock::kSize) retouch_each_image(RetouchBatch batch) {
  __shared__ RetouchTables tables;
  Retoucher<WholeBlock>(batch, tables).run(blockIdx.x);
}

}  // namespace

void retouch(const RetouchBatch& batch, void* stream) {
  launch<retouch_each_image>(dim3(batch.count), WholeBlock::kSize, stream, batch);
}

}  // namespace lockstep::kernels
