// The CPU kernel of `pointwise`.
#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/functions.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

template <Curve kCurve>
HWY_INLINE ValueAndDerivative on_curve(Vec x) {
  if constexpr (kCurve == Curve::kGelu) return gelu(x);
  if constexpr (kCurve == Curve::kTanhGelu) return tanh_gelu(x);
  return {x, broadcast(1)};
}

/// Calls `run.template operator()<kCurve>(block)` for each block of the elements.
template <class Run>
void for_each_pointwise_block(const Pointwise& operation, const Run& run) {
  const Blocks blocks(operation.count, /*longest=*/1 << 13, kCacheLine);
  for_each_task(blocks.count(), [&](int64_t task, int64_t) {
    if (operation.curve == Curve::kGelu) run.template operator()<Curve::kGelu>(blocks[task]);
    if (operation.curve == Curve::kTanhGelu) run.template operator()<Curve::kTanhGelu>(blocks[task]);
    if (operation.curve == Curve::kIdentity) run.template operator()<Curve::kIdentity>(blocks[task]);
  });
}

}  // namespace

void pointwise_forward(const Pointwise& operation, const float* x, const float* added, float* y) {
  for_each_pointwise_block(operation, [&]<Curve kCurve>(Range block) {
    for_each_vector(block.count, [=, first = block.first, dropout = operation.dropout](auto part) {
      const Vec kept = on_curve<kCurve>(part.load(x + first)).value * dropout_factors(dropout, first + part.at);
      part.store(added != nullptr ? kept + part.load(added + first) : kept, y + first);
    });
  });
}

void pointwise_backward(const Pointwise& operation, const float* x, const float* dy, float* dx) {
  for_each_pointwise_block(operation, [&]<Curve kCurve>(Range block) {
    for_each_vector(block.count, [=, first = block.first, dropout = operation.dropout](auto part) {
      const Vec slope = kCurve == Curve::kIdentity ? broadcast(1) : on_curve<kCurve>(part.load(x + first)).derivative;
      part.store(part.load(dy + first) * dropout_factors(dropout, first + part.at) * slope, dx + first);
    });
  });
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
