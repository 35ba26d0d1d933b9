// One pass over channels-last activations [images, rows, channels] that maps each element and may sum down the columns.
// The formulas are here, for the CUDA kernel and the CPU loop alike.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/host_device.h"

namespace lockstep::kernels {

/// Of the inputs a and b, and the numbers p and q of their column. In the GRN steps, g is GELU(a).
enum class ColumnStep : uint8_t {
  kGrnSquares,    ///< Sums g * g.
  kGrnScale,      ///< g * p + q
  kGrnSums,       ///< Sums b * g, and b.
  kGrnGradient,   ///< (b * p + g * q) * GELU'(a)
  kBiasRelu,      ///< relu(a + b + p)
  kReluGradient,  ///< b where a is above 0; and sums that.
};

constexpr bool writes_elements(ColumnStep step) {
  return step != ColumnStep::kGrnSquares && step != ColumnStep::kGrnSums;
}
constexpr bool writes_sums(ColumnStep step) { return !writes_elements(step) || step == ColumnStep::kReluGradient; }

template <class Real>
struct ColumnPass {
  int64_t images, rows;
  int channels;
  int slots;          ///< The parts that an image's rows are dealt to. Each has its own sums.
  const void *a, *b;  ///< `b` may be null, for zeros.
  const Real *p, *q;  ///< [images, channels]; null for zeros.
  void* out;
  Real* sums;  ///< [images, slots, 2, channels]
};

template <class Real>
struct ColumnTerms {
  Real out = 0, first_sum = 0, second_sum = 0;
};

/// Without `kGelu`, the caller has applied it to `a`, and multiplies by its slope afterwards.
template <ColumnStep kStep, bool kGelu, class Real>
LOCKSTEP_HOST_DEVICE ColumnTerms<Real> column_terms(Real a, Real b, Real p, Real q) {
  if constexpr (kStep == ColumnStep::kBiasRelu) {
    const Real sum = a + b + p;
    return {sum < 0 ? 0 : sum};  // A NaN passes.
  } else if constexpr (kStep == ColumnStep::kReluGradient) {
    const Real passed = a > 0 ? b : 0;
    return {passed, passed};
  } else {
    Real g = a, slope = 1;
    if constexpr (kGelu) {
      constexpr Real kRootHalf = 0.70710678F, kNormalPeak = 0.39894228F;
      const Real below = (1 + erff(a * kRootHalf)) / 2;
      g = a * below;
      slope = below + a * kNormalPeak * expf(-a * a / 2);
    }
    if constexpr (kStep == ColumnStep::kGrnSquares) return {0, g * g};
    if constexpr (kStep == ColumnStep::kGrnScale) return {g * p + q};
    if constexpr (kStep == ColumnStep::kGrnSums) return {0, b * g, b};
    return {(b * p + g * q) * slope};
  }
}

/// Calls `run.template operator()<step>()`.
template <class Run>
void with_step(ColumnStep step, const Run& run) {
  switch (step) {
    case ColumnStep::kGrnSquares:
      return run.template operator()<ColumnStep::kGrnSquares>();
    case ColumnStep::kGrnScale:
      return run.template operator()<ColumnStep::kGrnScale>();
    case ColumnStep::kGrnSums:
      return run.template operator()<ColumnStep::kGrnSums>();
    case ColumnStep::kGrnGradient:
      return run.template operator()<ColumnStep::kGrnGradient>();
    case ColumnStep::kBiasRelu:
      return run.template operator()<ColumnStep::kBiasRelu>();
    case ColumnStep::kReluGradient:
      return run.template operator()<ColumnStep::kReluGradient>();
  }
}

}  // namespace lockstep::kernels
