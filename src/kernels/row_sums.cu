// The CUDA kernel of the sparse operations on graphs. Their arithmetic is in row_sums.h.
#include "kernels/kernels.h"
#include "kernels/launch.cuh"

namespace lockstep::kernels {
namespace {

constexpr int kRowThreads = 256;

/// One thread computes `kLanes` neighbouring channels, so a warp reads neighbouring channels of the same rows. It
/// follows the row's chain of indices once for all of them.
template <class Operation, int kLanes>
__global__ void each_element(Operation operation) {
  const int64_t pack = int64_t{blockIdx.x} * kRowThreads + threadIdx.x;
  const int64_t packs = operation.channels / kLanes;
  const int64_t row = pack / packs;
  if (row < operation.rows()) operation.template run<kLanes>(row, (pack - row * packs) * kLanes);
}

template <int kLanes, class Operation>
void launch_packs(const Operation& operation, void* stream) {
  const dim3 grid((operation.rows() * (operation.channels / kLanes) + kRowThreads - 1) / kRowThreads);
  launch<each_element<Operation, kLanes>>(grid, kRowThreads, stream, operation);
}

template <class Operation>
void launch_rows(const Operation& operation, void* stream) {
  if (operation.channels % 4 == 0) return launch_packs<4>(operation, stream);
  launch_packs<1>(operation, stream);
}

}  // namespace

void sum_rows(const SparseSum<float>& operation, void* stream) { launch_rows(operation, stream); }
void sum_rows(const MessageSum<float>& operation, void* stream) { launch_rows(operation, stream); }
void sum_rows(const MessageGradients<float>& operation, void* stream) { launch_rows(operation, stream); }

}  // namespace lockstep::kernels
