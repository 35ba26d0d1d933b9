// The CUDA kernel of `generalised_iou`. One thread takes one pair of boxes, and computes both the value and its
// derivatives with respect to the first box.
#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

/// The derivative of min(a, b) with respect to a. In a tie it is one half, as in ATen.
__device__ float is_less(float a, float b) { return a == b ? 0.5F : static_cast<float>(a < b); }

/// How two boxes overlap along one axis. A box's centre is at index 0, and its size at index 2.
struct Spans {
  float gap;                 ///< The length that they share; negative if they are apart.
  float intersection, hull;  ///< The lengths of the intersection and of the enclosing span.
  float upper, lower;        ///< Whether that end of the intersection is the first box's.

  __device__ Spans(const float* a, const float* b) {
    const float low = a[0] - a[2] / 2;
    const float high = a[0] + a[2] / 2;
    const float other_low = b[0] - b[2] / 2;
    const float other_high = b[0] + b[2] / 2;

    gap = fminf(high, other_high) - fmaxf(low, other_low);
    intersection = fmaxf(gap, 0);
    hull = fmaxf(high, other_high) - fminf(low, other_low);
    upper = is_less(high, other_high);
    lower = is_less(other_low, low);
  }
};

__global__ void overlap_pair(const float* first, const float* second, int64_t count, float* overlaps,
                             float* derivatives) {
  const int64_t pair = thread_number();
  if (pair >= count) return;

  const float* a = first + 4 * pair;
  const float* b = second + 4 * pair;
  const Spans axes[2] = {{a, b}, {a + 1, b + 1}};
  const float intersection = axes[0].intersection * axes[1].intersection;
  const float hull = axes[0].hull * axes[1].hull;
  const float union_area = a[2] * a[3] + b[2] * b[3] - intersection;
  overlaps[pair] = intersection / union_area + union_area / hull - 1;

  // Apply the chain rule. Each d_ is the derivative of the result with respect to that quantity.
  const float d_union = 1 / hull - intersection / union_area / union_area;
  const float d_intersection = 1 / union_area - d_union;
  const float d_hull = -union_area / hull / hull;

  for (int k = 0; k < 2; ++k) {
    const Spans& own = axes[k];
    const Spans& across = axes[1 - k];
    const float inner = own.gap >= 0 ? d_intersection * across.intersection : 0;
    const float outer = d_hull * across.hull;
    const float d_high = inner * own.upper + outer * (1 - own.upper);
    const float d_low = -inner * own.lower - outer * (1 - own.lower);

    derivatives[4 * pair + k] = d_high + d_low;
    derivatives[4 * pair + 2 + k] = (d_high - d_low) / 2 + d_union * a[3 - k];
  }
}

}  // namespace

void box_overlaps(const float* a, const float* b, int64_t count, float* overlaps, float* derivatives, void* stream) {
  launch<overlap_pair>(blocks_for(count), kThreads, stream, a, b, count, overlaps, derivatives);
}

}  // namespace lockstep::kernels
