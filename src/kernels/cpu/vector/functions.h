// The exponential, and the activations that are made of it. Each is within about 2e-7 of the true value.
#pragma once

#include <numbers>

#include "kernels/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {

/// e^x for x of at most 0, as 2^n e^r with r within ln(2) / 2 of 0. A NaN passes.
HWY_INLINE Vec exp_of_negative(Vec x) {
  constexpr float kRounder = 0x1.8p23F + 127;  // Adding this leaves n + 127, the exponent's bits, in the last places.
  // ln(2) in two parts. The first has few bits, so that its product with n is exact.
  constexpr float kLn2High = 355.0F / 512, kLn2Low = std::numbers::ln2 - kLn2High, kLeast = -87;
  const Vec shifted = fma(x, all(std::numbers::log2e_v<float>), all(kRounder)), n = shifted - all(kRounder);
  const Vec r = fma(n, all(-kLn2Low), fma(n, all(-kLn2High), x));

  // Taylor's series to r^6, in two halves that do not wait for each other.
  const Vec square = r * r, low = fma(r, all(1.0F / 6), all(0.5F)),
            high = fma(square, all(1.0F / 720), fma(r, all(1.0F / 120), all(1.0F / 24)));
  const Vec series = fma(square, fma(square, high, low), r + all(1));
  const Vec power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kIntegers, shifted)));
  return hn::IfThenZeroElse(x < all(kLeast), series * power);
}

HWY_INLINE Vec sigmoid(Vec x) {
  const Vec small = exp_of_negative(hn::Or(x, hn::SignBit(kFloats)));
  return hn::IfThenElse(x < zeros(), small, all(1)) / (all(1) + small);
}

struct ValueAndSlope {
  Vec value, slope;
};

HWY_INLINE ValueAndSlope silu(Vec x) {
  const Vec gate = sigmoid(x), value = x * gate;
  return {value, fma(value, all(1) - gate, gate)};
}

/// The normal distribution's tail is formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE ValueAndSlope gelu(Vec x) {
  constexpr float kRootHalf = std::numbers::sqrt2 / 2, kNormalPeak = std::numbers::inv_sqrtpi * kRootHalf;
  const Vec bell = exp_of_negative(x * x * all(-0.5F)),
            t = all(1) / fma(hn::Abs(x), all(0.3275911F * kRootHalf), all(1));
  Vec series = all(1.061405429F / 2);
#pragma GCC unroll 4
  for (const float coefficient : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F})
    series = fma(series, t, all(coefficient / 2));
  const Vec tail = series * t * bell, below = hn::IfThenElse(x < zeros(), tail, all(1) - tail);
  return {x * below, fma(x * all(kNormalPeak), bell, below)};
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
