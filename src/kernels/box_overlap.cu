#include "kernels/packs.cuh"

namespace lockstep::kernels {
namespace {

/// The slope of min(a, b) by a. A tie is shared, as in ATen.
__device__ float is_less(float a, float b) { return a == b ? 0.5F : static_cast<float>(a < b); }

/// Two boxes along one axis.
struct Spans {
  float gap;  ///< The length that they share; negative if they are apart.
  float common, hull;
  float upper, lower;  ///< Whether that end of the shared stretch is the first box's.

  __device__ Spans(const float* a, const float* b) {
    const float low = a[0] - a[2] / 2, high = a[0] + a[2] / 2, other_low = b[0] - b[2] / 2,
                other_high = b[0] + b[2] / 2;
    gap = fminf(high, other_high) - fmaxf(low, other_low);
    common = fmaxf(gap, 0);
    hull = fmaxf(high, other_high) - fminf(low, other_low);
    upper = is_less(high, other_high);
    lower = is_less(other_low, low);
  }
};

__global__ void overlap_pair(const float* first, const float* second, int64_t count, float* overlaps, float* slopes) {
  const int64_t pair = thread_number();
  if (pair >= count) return;
  const float *a = first + 4 * pair, *b = second + 4 * pair;
  const Spans axes[2] = {{a, b}, {a + 1, b + 1}};
  const float common = axes[0].common * axes[1].common, hull = axes[0].hull * axes[1].hull;
  const float either = a[2] * a[3] + b[2] * b[3] - common;
  overlaps[pair] = common / either + either / hull - 1;

  const float by_either = 1 / hull - common / either / either, by_common = 1 / either - by_either,
              by_hull = -either / hull / hull;
  for (int k = 0; k < 2; ++k) {
    const Spans &own = axes[k], &across = axes[1 - k];
    const float inner = own.gap >= 0 ? by_common * across.common : 0, outer = by_hull * across.hull;
    const float by_high = inner * own.upper + outer * (1 - own.upper),
                by_low = -inner * own.lower - outer * (1 - own.lower);
    slopes[4 * pair + k] = by_high + by_low;
    slopes[4 * pair + 2 + k] = (by_high - by_low) / 2 + by_either * a[3 - k];
  }
}

}  // namespace

void box_overlaps(const float* a, const float* b, int64_t count, float* overlaps, float* slopes, void* stream) {
  launch<overlap_pair>(blocks_for(count), kThreads, stream, a, b, count, overlaps, slopes);
}

}  // namespace lockstep::kernels
