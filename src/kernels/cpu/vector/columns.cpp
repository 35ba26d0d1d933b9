// The CPU kernel that runs the steps of kernels/cpu/column_pass.h.
#include <vector>

#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/functions.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

using kernels::ColumnStep;

struct VectorTerms {
  Vec out, first_sum = zeros(), second_sum = zeros();
};

/// Computes a step's output and its terms of the two sums. The compiler drops whatever a step does not use, including
/// the loads.
template <ColumnStep kStep>
HWY_INLINE VectorTerms vector_terms(Vec a, Vec b, const kernels::ColumnNumbers<Vec>& column, Vec floor) {
  using enum ColumnStep;
  if constexpr (kStep == kBiasRelu) return {relu(a + b + column.p)};
  if constexpr (kStep == kReluGradient) return {where_positive(a, b), where_positive(a, b)};

  const auto [g, derivative] = gelu(a);
  if constexpr (kStep == kGrnSquares) return {zeros(), g * g};
  if constexpr (kStep == kGrnScale) return {fma(g, column.p, column.q)};
  if constexpr (kStep == kGrnSums) return {zeros(), b * g, b};
  if constexpr (kStep == kGrnGradient) return {fma(b, column.p, g * column.q) * derivative};

  const Vec centred = a - column.p;
  const Vec y = fma(centred, column.q, column.r);
  const Vec passed = hn::IfThenElseZero(y > floor, b);
  if constexpr (kStep == kNormMoments) return {zeros(), centred, centred * centred};
  if constexpr (kStep == kNormScale) return {hn::IfThenElse(y < floor, floor, y)};  // A NaN passes through.
  if constexpr (kStep == kNormSums) return {zeros(), passed, passed * centred};
  return {fma(passed, column.q, fma(centred, column.s, column.t))};
}

/// Runs a step on one strip of the channels in one slot, which is a stretch of an image's rows. `zero_row` stands in
/// for absent constants.
template <ColumnStep kStep, class T>
void pass_down_slot(const kernels::ColumnPass<float>& pass, int64_t slot, Range strip, const float* zero_row) {
  const int64_t channels = pass.channels;
  const auto constants_of = [&](const float* numbers) {
    return numbers != nullptr ? numbers + slot / pass.slots * channels + strip.first : zero_row;
  };
  const float* p = constants_of(pass.numbers.p);
  const float* q = constants_of(pass.numbers.q);
  const float* r = constants_of(pass.numbers.r);
  const float* s = constants_of(pass.numbers.s);
  const float* t = constants_of(pass.numbers.t);
  const Vec floor = broadcast(pass.floor);

  float *first_sums = nullptr, *second_sums = nullptr;  // NOLINT(misc-const-correctness): other steps write them.
  if constexpr (writes_sums(kStep)) {
    first_sums = pass.sums + slot * 2 * channels + strip.first;
    second_sums = first_sums + channels;
    for (float* sums : {first_sums, second_sums}) std::fill_n(sums, strip.count, 0.0F);
  }

  const T* all_a = static_cast<const T*>(pass.a);
  const T* all_b = static_cast<const T*>(pass.b);
  T* const out = static_cast<T*>(pass.out);  // NOLINT(misc-const-correctness): other steps write it.
  for (int64_t row = slot * pass.rows / pass.slots, end = (slot + 1) * pass.rows / pass.slots; row < end; ++row) {
    const int64_t offset = row * channels + strip.first;
    for_each_vector(strip.count, [&](auto part) {
      const VectorTerms terms =
          vector_terms<kStep>(part.load(all_a + offset), all_b != nullptr ? part.load(all_b + offset) : zeros(),
                              {part.load(p), part.load(q), part.load(r), part.load(s), part.load(t)}, floor);
      if constexpr (writes_elements(kStep)) part.store(terms.out, out + offset);
      if constexpr (writes_sums(kStep)) {
        part.store(part.load(first_sums) + terms.first_sum, first_sums);
        part.store(part.load(second_sums) + terms.second_sum, second_sums);
      }
    });
  }
}

/// Adds each image's slots in their order, and leaves the totals in its first slot.
void add_up_slots(const kernels::ColumnPass<float>& pass) {
  constexpr int64_t kWidestStrip = 256;
  const int64_t width = 2 * int64_t{pass.channels};
  const Blocks strips(width, kWidestStrip, kCacheLine);

  for_each_task(pass.images * strips.count(), [&](int64_t task, int64_t) {
    const int64_t count = strips[task % strips.count()].count;
    float* const sums = pass.sums + task / strips.count() * pass.slots * width + strips[task % strips.count()].first;
    std::array<double, kWidestStrip> totals{};
    for (int64_t slot = 0; slot < pass.slots; ++slot) {
#pragma omp simd
      for (int64_t c = 0; c < count; ++c) totals[c] += sums[slot * width + c];
    }
    for (int64_t c = 0; c < count; ++c) sums[c] = static_cast<float>(totals[c]);
  });
}

}  // namespace

void pass_columns(ColumnStep step, kernels::Element element, const kernels::ColumnPass<float>& pass) {
  const int64_t slots = pass.images * pass.slots;
  const Blocks strips(pass.channels, balanced_block_length(pass.channels, /*shortest=*/128, pass.channels, slots),
                      kCacheLine);
  const std::vector<float> zero_row(pass.channels);

  decltype(&pass_down_slot<ColumnStep::kBiasRelu, float>) pass_down = nullptr;
  with_element(element, [&]<class T> {
    kernels::with_step(step, [&]<ColumnStep kStep> { pass_down = pass_down_slot<kStep, T>; });
  });

  for_each_task(slots * strips.count(), [&](int64_t task, int64_t) {
    pass_down(pass, task / strips.count(), strips[task % strips.count()], zero_row.data());
  });

  if (writes_sums(step) && pass.slots > 1) add_up_slots(pass);
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
