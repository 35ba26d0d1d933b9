// The vector type of the CPU kernels, and the loads, stores and loops that they share. The build compiles this folder
// once for each instruction set, and gives each copy its own namespace, LOCKSTEP_ISA. Only the code between
// HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE may use that set's instructions.
//
// The kernels use three words for pieces of their work. A stretch is a range of rows or samples, a strip is a range of
// channels, and a part is one vector of a row, which `for_each_vector` hands to its visitor.
#pragma once

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/operations.h"
#include "kernels/cpu/workers.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::RebindToSigned<decltype(kFloats)> kIntegers;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr int64_t kCacheLine = 16;  ///< In floats.

using Vec = hn::Vec<decltype(kFloats)>;
using BFloat16 = uint16_t;

HWY_INLINE Vec zeros() { return hn::Zero(kFloats); }
HWY_INLINE Vec broadcast(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, kFloats, to); }
HWY_INLINE float sum_of_lanes(Vec value) { return hn::GetLane(hn::SumOfLanes(kFloats, value)); }

/// Computes a * b + c.
HWY_INLINE Vec fma(Vec a, Vec b, Vec c) { return hn::MulAdd(a, b, c); }

/// A NaN passes through, so that the step is skipped.
HWY_INLINE Vec relu(Vec x) { return hn::IfThenZeroElse(x < zeros(), x); }

/// Returns `value` in the lanes where `test` is above 0, and 0 in the others.
HWY_INLINE Vec where_positive(Vec test, Vec value) { return hn::IfThenElseZero(test > zeros(), value); }

HWY_INLINE Vec load(const BFloat16* from) {
  const hn::Rebind<BFloat16, decltype(kFloats)> halves;
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kIntegers, hn::LoadU(halves, from))));
}

/// Rounds to the nearest bfloat16, and to even in a tie. Highway's own conversion truncates.
HWY_INLINE void store(Vec value, BFloat16* to) {
  const hn::Rebind<int16_t, decltype(kFloats)> halves;
  const auto bits = hn::BitCast(kIntegers, value);
  const auto rounded = bits + hn::Set(kIntegers, 0x7fff) + (hn::ShiftRight<16>(bits) & hn::Set(kIntegers, 1));
  const auto kept = hn::IfThenElse(hn::RebindMask(kIntegers, hn::IsNaN(value)), hn::Set(kIntegers, -1), rounded);
  hn::StoreU(hn::DemoteTo(halves, hn::ShiftRight<16>(kept)), halves, reinterpret_cast<int16_t*>(to));
}

HWY_INLINE float to_float(float value) { return value; }
HWY_INLINE float to_float(BFloat16 value) { return std::bit_cast<float>(uint32_t{value} << 16); }

/// Calls `run.template operator()<T>()` with float or `BFloat16`.
template <class Run>
void with_element(kernels::Element element, const Run& run) {
  if (element == kernels::Element::kFloat32) {
    run.template operator()<float>();
  } else {
    run.template operator()<BFloat16>();
  }
}

/// Loads bytes as floats.
HWY_INLINE Vec load(const uint8_t* from) {
  return hn::ConvertTo(kFloats, hn::PromoteTo(kIntegers, hn::LoadU(hn::Rebind<uint8_t, decltype(kFloats)>(), from)));
}

/// Stores small whole numbers as bytes.
HWY_INLINE void store(Vec value, uint8_t* to) {
  const hn::Rebind<uint8_t, decltype(kFloats)> bytes;
  hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(kIntegers, value)), bytes, to);
}

/// Loads and stores the whole vector that lies `at` elements from the start of any row.
struct WholeVector {
  int64_t at;

  template <class T>
  HWY_INLINE Vec load(const T* row) const {
    return LOCKSTEP_ISA::load(row + at);
  }
  template <class T>
  HWY_INLINE void store(Vec value, T* row) const {
    LOCKSTEP_ISA::store(value, row + at);
  }
  [[nodiscard]] HWY_INLINE static Vec within(Vec value) { return value; }
};

/// Does the same for the last `count` elements of a row, which do not fill a vector. The other lanes load as zeros.
struct PartVector {
  int64_t at, count;

  template <class T>
  static constexpr bool kMasked = std::is_same_v<T, float> && HWY_TARGET != HWY_EMU128;

  template <class T>
  HWY_INLINE Vec load(const T* row) const {
    if constexpr (kMasked<T>) return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, row + at);
    std::array<T, kLanes> lanes{};
    std::memcpy(lanes.data(), row + at, count * sizeof(T));
    return LOCKSTEP_ISA::load(lanes.data());
  }

  template <class T>
  HWY_INLINE void store(Vec value, T* row) const {
    if constexpr (kMasked<T>) {
      hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, row + at);
    } else {
      std::array<T, kLanes> lanes{};
      LOCKSTEP_ISA::store(value, lanes.data());
      std::memcpy(row + at, lanes.data(), count * sizeof(T));
    }
  }

  /// Returns `value` with zeros in the lanes past the row's end.
  [[nodiscard]] HWY_INLINE Vec within(Vec value) const { return hn::IfThenElseZero(hn::FirstN(kFloats, count), value); }
};

/// Calls `visit` with a `WholeVector` or a `PartVector` for each vector of a row of `count` elements.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t count, const Visit& visit) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) visit(WholeVector{at});
  if (at < count) visit(PartVector{at, count - at});
}

HWY_INLINE void copy_floats(const float* from, int64_t count, float* to) {
  for_each_vector(count, [=](auto part) { part.store(part.load(from), to); });
}

/// Applies `finish` to a result whose channel is `channel + part.at`, and whose place is `offset + part.at`.
template <class T = float, class Part>
HWY_INLINE Vec finished(Vec value, const Finish& finish, Part part, int64_t channel, int64_t offset) {
  if (finish.bias != nullptr) value += part.load(finish.bias + channel);
  if (finish.added != nullptr) value += part.load(static_cast<const T*>(finish.added) + offset);
  return finish.relu ? relu(value) : value;
}

/// Makes a `ConvolutionMethod`, whose maps are untyped, from three functions that take float32 maps.
template <auto kForward, auto kInputGradient, auto kWeightGradient>
constexpr ConvolutionMethod on_floats() noexcept {
  return {[](const Convolution& conv, const void* x, const Finish& finish, void* y) {
            kForward(conv, static_cast<const float*>(x), finish, static_cast<float*>(y));
          },
          [](const Convolution& conv, const void* dy, void* dx) {
            kInputGradient(conv, static_cast<const float*>(dy), static_cast<float*>(dx));
          },
          [](const Convolution& conv, const void* x, const void* dy, float* dweights) {
            kWeightGradient(conv, static_cast<const float*>(x), static_cast<const float*>(dy), dweights);
          }};
}

/// Chooses a block length from `shortest` to `longest` that gives each worker a few tasks. `others` is the number of
/// tasks that each block makes, as when a second axis is cut too.
inline int64_t balanced_block_length(int64_t length, int64_t shortest, int64_t longest, int64_t others = 1) {
  constexpr int64_t kTasksPerWorker = 4;
  const int64_t blocks =
      worker_count() == 1 ? 1 : divide_up(kTasksPerWorker * worker_count(), std::max<int64_t>(others, 1));
  return std::clamp(divide_up(length, blocks), shortest, std::max(shortest, longest));
}

/// Cuts a sum over samples, which has too few results to share among many workers. Each stretch has at least about
/// `min_samples` samples, and gets sums of its own. `affordable` is how many such sums there is room for. The cut does
/// not depend on the number of workers, and so neither does the result.
inline Blocks cut_sum_into_stretches(int64_t samples, int64_t min_samples, int64_t affordable = INT64_MAX) {
  constexpr int64_t kMaxStretches = 64;
  return {samples, std::max(min_samples, divide_up(samples, std::clamp<int64_t>(affordable, 1, kMaxStretches)))};
}

/// Writes to `out` the sum of the first `count` parts of a workspace, added in their order.
void add_parts(const Workspace& parts, int64_t count, int64_t floats, float* out);

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
