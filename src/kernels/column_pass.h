// One pass over channels-last activations [images, rows, channels] that maps each element and may sum down the columns.
// The CUDA kernel's formulas are here, and cpu/vector/columns.cpp has them for vectors.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/host_device.h"

namespace lockstep::kernels {

/// Of the inputs a and b, and the numbers p to t of their column. In the GRN steps, g is GELU(a). In the norm
/// steps, y is (a - p) * q + r, and g is b where y is above the floor.
enum class ColumnStep : uint8_t {
  kGrnSquares,    ///< Sums g * g.
  kGrnScale,      ///< g * p + q
  kGrnSums,       ///< Sums b * g, and b.
  kGrnGradient,   ///< (b * p + g * q) * GELU'(a)
  kBiasRelu,      ///< relu(a + b + p)
  kReluGradient,  ///< b where a is above 0; and sums that.
  kNormMoments,   ///< Sums a - p, and its square.
  kNormScale,     ///< y, or the floor if that is more.
  kNormSums,      ///< Sums g, and g * (a - p).
  kNormGradient,  ///< g * q + (a - p) * s + t
};

constexpr bool writes_elements(ColumnStep step) {
  using enum ColumnStep;
  return step != kGrnSquares && step != kGrnSums && step != kNormMoments && step != kNormSums;
}
constexpr bool writes_sums(ColumnStep step) { return !writes_elements(step) || step == ColumnStep::kReluGradient; }

template <class T>
struct ColumnNumbers {
  T p, q, r, s, t;
};

template <class Real>
struct ColumnPass {
  int64_t images, rows;
  int channels;
  int slots;                           ///< The parts that an image's rows are dealt to. Each has its own sums.
  const void *a, *b;                   ///< `b` may be null, for zeros.
  ColumnNumbers<const Real*> numbers;  ///< Each [images, channels]; null for zeros.
  Real floor;
  void* out;
  Real* sums;  ///< [images, slots, 2, channels]
};

template <class Real>
struct ColumnTerms {
  Real out = 0, first_sum = 0, second_sum = 0;
};

template <ColumnStep kStep, class Real>
LOCKSTEP_HOST_DEVICE ColumnTerms<Real> norm_terms(Real a, Real b, const ColumnNumbers<Real>& column, Real floor) {
  const Real centred = a - column.p, y = centred * column.q + column.r, g = y > floor ? b : 0;
  if constexpr (kStep == ColumnStep::kNormMoments) return {0, centred, centred * centred};
  if constexpr (kStep == ColumnStep::kNormScale) return {y < floor ? floor : y};  // A NaN passes.
  if constexpr (kStep == ColumnStep::kNormSums) return {0, g, g * centred};
  return {g * column.q + centred * column.s + column.t};
}

template <ColumnStep kStep, class Real>
LOCKSTEP_HOST_DEVICE ColumnTerms<Real> column_terms(Real a, Real b, const ColumnNumbers<Real>& column, Real floor) {
  if constexpr (kStep >= ColumnStep::kNormMoments) {
    return norm_terms<kStep>(a, b, column, floor);
  } else if constexpr (kStep == ColumnStep::kBiasRelu) {
    const Real sum = a + b + column.p;
    return {sum < 0 ? 0 : sum};  // A NaN passes.
  } else if constexpr (kStep == ColumnStep::kReluGradient) {
    const Real passed = a > 0 ? b : 0;
    return {passed, passed};
  } else {
    constexpr Real kRootHalf = 0.70710678F, kNormalPeak = 0.39894228F;
    const Real below = (1 + erff(a * kRootHalf)) / 2, g = a * below;
    if constexpr (kStep == ColumnStep::kGrnSquares) return {0, g * g};
    if constexpr (kStep == ColumnStep::kGrnScale) return {g * column.p + column.q};
    if constexpr (kStep == ColumnStep::kGrnSums) return {0, b * g, b};
    const Real slope = below + a * kNormalPeak * expf(-a * a / 2);
    return {(b * column.p + g * column.q) * slope};
  }
}

/// Calls `run.template operator()<step>()`.
template <ColumnStep kCandidate = ColumnStep::kGrnSquares, class Run>
void with_step(ColumnStep step, const Run& run) {
  if (step == kCandidate) return run.template operator()<kCandidate>();
  if constexpr (kCandidate != ColumnStep::kNormGradient)
    with_step<static_cast<ColumnStep>(static_cast<int>(kCandidate) + 1)>(step, run);
}

}  // namespace lockstep::kernels
