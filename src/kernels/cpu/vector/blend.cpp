// The CPU kernel of `blend`.
#include <numeric>
#include <vector>

#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

Blocks blocks_of(const Blend& blend) { return {blend.count, /*longest=*/1 << 13, kCacheLine}; }

}  // namespace

void blend_forward(const Blend& blend, const float* rest, float* y) {
  const Blocks blocks = blocks_of(blend);
  for_each_task(blocks.count(), [&](int64_t task, int64_t) {
    const int64_t first = blocks[task].first;
    for_each_vector(blocks[task].count, [=, factor = broadcast(blend.factor), x = blend.x](auto part) {
      part.store(fma(part.load(x + first), factor, part.load(rest + first)), y + first);
    });
  });
}

void blend_backward(const Blend& blend, const float* dy, float* dx, float* dfactor) {
  const Blocks blocks = blocks_of(blend);
  std::vector<float> sums(blocks.count());

  for_each_task(blocks.count(), [&](int64_t task, int64_t) {
    const int64_t first = blocks[task].first;
    Vec sum = zeros();
    for_each_vector(blocks[task].count, [=, &sum, factor = broadcast(blend.factor), x = blend.x](auto part) {
      const Vec gradient = part.load(dy + first);
      sum += gradient * part.load(x + first);
      part.store(gradient * factor, dx + first);
    });
    sums[task] = sum_of_lanes(sum);
  });

  *dfactor = static_cast<float>(std::accumulate(sums.begin(), sums.end(), 0.0));
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
