// The vectorised exponential, the activations that are built on it, and dropout. Each function is within about 2e-7 of
// the true value.
#pragma once

#include <numbers>

#include "kernels/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {

/// Computes e^x for x <= 0, as 2^n e^r where r is within ln(2) / 2 of 0. A NaN passes through.
HWY_INLINE Vec exp_of_negative(Vec x) {
  // Adding this rounds to a whole number, and leaves n + 127, the exponent's bits, in the mantissa's last places.
  constexpr float kRounder = 0x1.8p23F + 127;
  // ln(2) is split into two parts. The first has few bits, so that its product with n is exact.
  constexpr float kLn2High = 355.0F / 512;
  constexpr float kLn2Low = std::numbers::ln2 - kLn2High;
  constexpr float kLowestArgument = -87;  // Below this the result is taken as 0.

  const Vec shifted = fma(x, broadcast(std::numbers::log2e_v<float>), broadcast(kRounder));
  const Vec n = shifted - broadcast(kRounder);
  const Vec r = fma(n, broadcast(-kLn2Low), fma(n, broadcast(-kLn2High), x));

  // Taylor's series up to r^6, in two halves that do not wait for each other.
  const Vec square = r * r;
  const Vec low = fma(r, broadcast(1.0F / 6), broadcast(0.5F));
  const Vec high = fma(square, broadcast(1.0F / 720), fma(r, broadcast(1.0F / 120), broadcast(1.0F / 24)));
  const Vec series = fma(square, fma(square, high, low), r + broadcast(1));

  const Vec power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kIntegers, shifted)));
  return hn::IfThenZeroElse(x < broadcast(kLowestArgument), series * power);
}

HWY_INLINE Vec sigmoid(Vec x) {
  const Vec small = exp_of_negative(hn::Or(x, hn::SignBit(kFloats)));
  return hn::IfThenElse(x < zeros(), small, broadcast(1)) / (broadcast(1) + small);
}

struct ValueAndDerivative {
  Vec value, derivative;
};

HWY_INLINE ValueAndDerivative silu(Vec x) {
  const Vec gate = sigmoid(x);
  const Vec value = x * gate;
  return {value, fma(value, broadcast(1) - gate, gate)};
}

/// Computes GELU and its derivative. The normal distribution's tail is formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE ValueAndDerivative gelu(Vec x) {
  constexpr float kRootHalf = std::numbers::sqrt2 / 2;
  constexpr float kNormalPeak = std::numbers::inv_sqrtpi * kRootHalf;
  const Vec bell = exp_of_negative(x * x * broadcast(-0.5F));
  const Vec t = broadcast(1) / fma(hn::Abs(x), broadcast(0.3275911F * kRootHalf), broadcast(1));

  Vec series = broadcast(1.061405429F / 2);
#pragma GCC unroll 4
  for (const float coefficient : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F}) {
    series = fma(series, t, broadcast(coefficient / 2));
  }

  const Vec tail = series * t * bell;
  const Vec cdf = hn::IfThenElse(x < zeros(), tail, broadcast(1) - tail);
  return {x * cdf, fma(x * broadcast(kNormalPeak), bell, cdf)};
}

/// Computes GELU's approximation by tanh, which equals x sigmoid(2u) for u = sqrt(2 / pi) (x + 0.044715 x^3).
HWY_INLINE ValueAndDerivative tanh_gelu(Vec x) {
  constexpr float kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr float kCubic = 0.044715F * kLinear;
  const Vec square = x * x;
  const Vec gate = sigmoid(x * fma(square, broadcast(kCubic), broadcast(kLinear)));

  const Vec value = x * gate;
  const Vec slope_of_argument = fma(square, broadcast(3 * kCubic), broadcast(kLinear));
  return {value, fma(value * (broadcast(1) - gate), slope_of_argument, gate)};
}

/// The factors by which dropout multiplies the elements from `place` on. The hash is MurmurHash3's 32-bit finaliser,
/// with half of the key added before it and half between its two products.
HWY_INLINE Vec dropout_factors(const HashedDropout& dropout, int64_t place) {
  if (dropout.threshold == 0) return broadcast(1);

  constexpr hn::RebindToUnsigned<decltype(kFloats)> kWords;
  auto hash = hn::Iota(kWords, 0) + hn::Set(kWords, static_cast<uint32_t>(dropout.key + place));
  hash = (hash ^ hn::ShiftRight<16>(hash)) * hn::Set(kWords, 0x85ebca6b);
  hash += hn::Set(kWords, static_cast<uint32_t>(dropout.key >> 32));
  hash = (hash ^ hn::ShiftRight<13>(hash)) * hn::Set(kWords, 0xc2b2ae35);
  hash = hash ^ hn::ShiftRight<16>(hash);

  const auto is_dropped = hn::BitCast(kIntegers, hn::ShiftRight<8>(hash)) < hn::Set(kIntegers, dropout.threshold);
  return hn::IfThenZeroElse(hn::RebindMask(kFloats, is_dropped), broadcast(dropout.scale));
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
