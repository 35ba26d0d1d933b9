// Layer norm with its residual. A row is read from memory once, and then stays in the first cache.
#include <cmath>

#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// Each has its own sums in the backward pass.
Blocks stretches_of(const LayerNormRows& in) {
  constexpr int64_t kLeastElements = 1 << 14, kLeastRows = 16;
  return stretches_of_a_sum(in.rows, std::max(kLeastRows, kLeastElements / in.channels));
}

/// A row of x + other.
struct SummedRow {
  const float *x, *other;

  SummedRow(const LayerNormRows& in, int64_t row)
      : x(in.x + row * in.channels), other(in.other != nullptr ? in.other + row * in.channels : nullptr) {}

  template <class Part>
  HWY_INLINE Vec operator()(Part part) const {
    return other != nullptr ? part.load(x) + part.load(other) : part.load(x);
  }
};

}  // namespace

void layer_norm_forward(const LayerNormRows& in, const float* bias, float epsilon, float* y) {
  const Blocks stretches = stretches_of(in);
  for_each_task(stretches.count(), [&](int64_t task, int64_t) {
    const int64_t channels = in.channels;
    const float* weight = in.weight;
    for (int64_t row = stretches[task].first, end = stretches[task].end(); row < end; ++row) {
      const SummedRow input(in, row);
      Vec sum = zeros(), squares = zeros();
      for_each_vector(channels, [&](auto part) { sum += input(part); });
      const float mean = sum_of_lanes(sum) / static_cast<float>(channels);
      for_each_vector(channels, [&](auto part) {
        const Vec centred = part.within(input(part) - all(mean));
        squares = fma(centred, centred, squares);
      });
      const float inverse = 1 / std::sqrt(sum_of_lanes(squares) / static_cast<float>(channels) + epsilon);

      in.statistics[2 * row] = mean;
      in.statistics[2 * row + 1] = inverse;
      for_each_vector(channels, [=, out = y + row * channels](auto part) {
        part.store(fma((input(part) - all(mean)) * all(inverse), part.load(weight), part.load(bias)), out);
      });
    }
  });
}

void layer_norm_backward(const LayerNormRows& in, const float* dy, float* dx, float* sums) {
  const Blocks stretches = stretches_of(in);
  const Workspace partial(2 * in.channels, stretches.count());
  for_each_task(stretches.count(), [&](int64_t task, int64_t) {
    const int64_t channels = in.channels;
    const float* weight = in.weight;
    float *dweight = partial[task], *dbias = dweight + channels;
    std::fill_n(dweight, 2 * channels, 0.0F);
    for (int64_t row = stretches[task].first, end = stretches[task].end(); row < end; ++row) {
      const SummedRow input(in, row);
      const Vec mean = all(in.statistics[2 * row]), inverse = all(in.statistics[2 * row + 1]);
      const float* outer = dy + row * channels;
      Vec sum = zeros(), along = zeros();
      for_each_vector(channels, [&](auto part) {
        const Vec normal = (input(part) - mean) * inverse, given = part.load(outer), inner = given * part.load(weight);
        sum += inner;
        along = fma(inner, normal, along);
        part.store(fma(given, normal, part.load(dweight)), dweight);
        part.store(given + part.load(dbias), dbias);
      });

      const float share = -1 / static_cast<float>(channels);
      const Vec offset = all(sum_of_lanes(sum) * share), slope = all(sum_of_lanes(along) * share) * inverse;
      for_each_vector(channels, [=, out = dx + row * channels](auto part) {
        part.store(fma(part.load(outer), part.load(weight), fma(input(part) - mean, slope, offset)) * inverse, out);
      });
    }
  });
  add_parts(partial, stretches.count(), 2 * in.channels, sums);
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
