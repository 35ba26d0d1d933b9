// Describes the CPU's shared kernel for GRN, group norm and the bias with a ReLU. It is one pass over channels-last
// activations [images, rows, channels] that maps each element and may sum down the columns. A row is a pixel, and a
// column is one channel of one image. The code is in vector/columns.cpp.
#pragma once

#include <cstdint>

namespace lockstep::kernels {

/// What a pass computes from an element's inputs a and b, and from the constants p to t of its column. In the GRN
/// steps, g is GELU(a). In the norm steps, y is (a - p) * q + r, and g is b where y is above the floor, or else 0.
enum class ColumnStep : uint8_t {
  kGrnSquares,    ///< Sums g * g.
  kGrnScale,      ///< Writes g * p + q.
  kGrnSums,       ///< Sums b * g, and b.
  kGrnGradient,   ///< Writes (b * p + g * q) * GELU'(a).
  kBiasRelu,      ///< Writes relu(a + b + p).
  kReluGradient,  ///< Writes b where a is above 0, and sums that.
  kNormMoments,   ///< Sums a - p, and its square.
  kNormScale,     ///< Writes max(y, floor).
  kNormSums,      ///< Sums g, and g * (a - p).
  kNormGradient,  ///< Writes g * q + (a - p) * s + t.
};

constexpr bool writes_elements(ColumnStep step) {
  using enum ColumnStep;
  return step != kGrnSquares && step != kGrnSums && step != kNormMoments && step != kNormSums;
}

constexpr bool writes_sums(ColumnStep step) { return !writes_elements(step) || step == ColumnStep::kReluGradient; }

/// The constants of the columns. `ColumnStep` says what each step uses them for.
template <class T>
struct ColumnNumbers {
  T p, q, r, s, t;
};

template <class Real>
struct ColumnPass {
  int64_t images, rows;
  int channels;
  int slots;                           ///< The parts that an image's rows are cut into. Each has its own sums.
  const void *a, *b;                   ///< `b` may be null, for zeros.
  ColumnNumbers<const Real*> numbers;  ///< Each [images, channels]; null for zeros.
  Real floor;
  void* out;
  Real* sums;  ///< [images, slots, 2, channels]
};

/// Turns a run-time step into a template argument: calls `run.template operator()<step>()`.
template <ColumnStep kCandidate = ColumnStep::kGrnSquares, class Run>
void with_step(ColumnStep step, const Run& run) {
  if (step == kCandidate) return run.template operator()<kCandidate>();
  if constexpr (kCandidate != ColumnStep::kNormGradient) {
    with_step<static_cast<ColumnStep>(static_cast<int>(kCandidate) + 1)>(step, run);
  }
}

}  // namespace lockstep::kernels
