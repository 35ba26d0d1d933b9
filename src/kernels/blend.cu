// The CUDA kernels of `blend`, written as steps for column_pass.cuh. All elements are treated as a single column, so
// that the gradient of epsilon is that column's sum.
#include "kernels/column_pass.cuh"

namespace lockstep::kernels {
namespace {

struct Blend {
  const float* epsilon;

  __device__ float column(int64_t, int) const { return 1 + *epsilon; }
  __device__ static ColumnTerms terms(float factor, float x, float rest, int64_t) { return {factor * x + rest, {}}; }
};

struct BlendGradient {
  const float* epsilon;
  float* depsilon;

  __device__ float column(int64_t, int) const { return 1 + *epsilon; }
  __device__ static ColumnTerms terms(float factor, float x, float dy, int64_t) { return {factor * dy, {x * dy, 0}}; }
  __device__ void keep(int64_t, int, const TwoSums& sums) const { *depsilon = sums.values[0]; }
};

}  // namespace

// NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes through it.
void blend(int64_t count, const ColumnMaps& maps, const float* epsilon, float* depsilon, void* stream) {
  const ColumnShape shape{.element = Element::kFloat32, .images = 1, .rows = count, .channels = 1};
  if (depsilon == nullptr) {
    pass_columns_of<float, 1>(shape, maps, Blend{epsilon}, stream);
  } else {
    pass_columns_of<float, 1>(shape, maps, BlendGradient{epsilon, depsilon}, stream);
  }
}

}  // namespace lockstep::kernels
