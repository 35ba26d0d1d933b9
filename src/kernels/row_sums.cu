// The CUDA kernel of the sparse operations on graphs. Their arithmetic is in row_sums.h.
#include "kernels/kernels.h"
#include "kernels/launch.cuh"

namespace lockstep::kernels {
namespace {

constexpr int kRowThreads = 256;

/// One thread computes one output element, so a warp reads neighbouring channels of the same rows.
template <class Operation>
__global__ void each_element(Operation operation) {
  const int64_t element = int64_t{blockIdx.x} * kRowThreads + threadIdx.x;
  const int64_t row = element / operation.channels;
  if (row < operation.rows()) operation.template run<1>(row, element - row * operation.channels);
}

template <class Operation>
void launch_rows(const Operation& operation, void* stream) {
  const dim3 grid((operation.rows() * operation.channels + kRowThreads - 1) / kRowThreads);
  launch<each_element<Operation>>(grid, kRowThreads, stream, operation);
}

}  // namespace

void sum_rows(const SparseSum<float>& operation, void* stream) { launch_rows(operation, stream); }
void sum_rows(const MessageSum<float>& operation, void* stream) { launch_rows(operation, stream); }
void sum_rows(const MessageGradients<float>& operation, void* stream) { launch_rows(operation, stream); }

}  // namespace lockstep::kernels
