// The CPU kernel of layer norm with its residual. A row is read from memory once, and then stays in the L1 cache.
#include <cmath>

#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// Cuts the rows into tasks. In the backward pass, each stretch has its own sums of the parameters' gradients.
Blocks stretches_of(const LayerNormRows& in) {
  constexpr int64_t kMinElements = 1 << 14;
  constexpr int64_t kMinRows = 16;
  return cut_sum_into_stretches(in.rows, std::max(kMinRows, kMinElements / in.channels));
}

/// Loads vectors from a row of x + other.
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
        const Vec centred = part.within(input(part) - broadcast(mean));
        squares = fma(centred, centred, squares);
      });
      const float inverse_std = 1 / std::sqrt(sum_of_lanes(squares) / static_cast<float>(channels) + epsilon);

      in.statistics[2 * row] = mean;
      in.statistics[2 * row + 1] = inverse_std;
      for_each_vector(channels, [=, out = y + row * channels](auto part) {
        part.store(fma((input(part) - broadcast(mean)) * broadcast(inverse_std), part.load(weight), part.load(bias)),
                   out);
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
    float* dweight = partial[task];
    float* dbias = dweight + channels;
    std::fill_n(dweight, 2 * channels, 0.0F);

    for (int64_t row = stretches[task].first, end = stretches[task].end(); row < end; ++row) {
      const SummedRow input(in, row);
      const Vec mean = broadcast(in.statistics[2 * row]);
      const Vec inverse_std = broadcast(in.statistics[2 * row + 1]);
      const float* upstream = dy + row * channels;

      // The first pass over the row sums what dx needs, and adds to the gradients of the weight and the bias.
      Vec sum = zeros(), dot = zeros();
      for_each_vector(channels, [&](auto part) {
        const Vec normalised = (input(part) - mean) * inverse_std;
        const Vec dy_part = part.load(upstream);
        const Vec weighted = dy_part * part.load(weight);
        sum += weighted;
        dot = fma(weighted, normalised, dot);
        part.store(fma(dy_part, normalised, part.load(dweight)), dweight);
        part.store(dy_part + part.load(dbias), dbias);
      });

      // The second pass writes dx. The slope and the offset carry the gradient through the variance and the mean.
      const float factor = -1 / static_cast<float>(channels);
      const Vec offset = broadcast(sum_of_lanes(sum) * factor);
      const Vec slope = broadcast(sum_of_lanes(dot) * factor) * inverse_std;
      for_each_vector(channels, [=, out = dx + row * channels](auto part) {
        part.store(fma(part.load(upstream), part.load(weight), fma(input(part) - mean, slope, offset)) * inverse_std,
                   out);
      });
    }
  });

  add_parts(partial, stretches.count(), 2 * in.channels, sums);
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
