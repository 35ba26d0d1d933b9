// The CPU kernel of batch norm with its residual and activation. It takes two passes over memory in each direction.
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/functions.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// A few neighbouring lines, restricted to a strip of their columns.
struct LineRun {
  int64_t offset;  ///< The index of its first element.
  int64_t lines;
  Range strip;
};

/// Views [rows, channels] as lines of a few whole rows each, so that a layer with few channels still fills the vectors.
/// A task takes one stretch of the lines and one strip of their columns.
class Lines {
 public:
  Lines(int64_t rows, int64_t channels)
      : size_(rows * channels),
        channels_(channels),
        width_(channels >= kMinWidth ? channels : round_up(kMinWidth, std::lcm(channels, kCacheLine))),
        stretches_(divide_up(size_, width_),
                   std::max({kMinLines, kMinElements / width_, divide_up(size_, width_ * kMaxStretches)})),
        strips_(width_, balanced_block_length(width_, /*shortest=*/128, width_, stretches_.count()), kCacheLine) {}

  [[nodiscard]] int64_t width() const { return width_; }

  /// Repeats one number per channel along a whole line.
  [[nodiscard]] std::vector<float> tiled(const float* numbers) const {
    std::vector<float> line(width_);
    for (int64_t first = 0; first < width_; first += channels_) copy_floats(numbers, channels_, &line[first]);
    return line;
  }

  /// Calls `visit(run, stretch, worker)` on all workers.
  void for_each_run(c10::function_ref<void(const LineRun&, int64_t, int64_t)> visit) const {
    const int64_t whole = size_ / width_;
    for_each_task(stretches_.count() * strips_.count(), [&](int64_t task, int64_t worker) {
      const int64_t stretch = task / strips_.count();
      const Range lines = stretches_[stretch];
      const Range strip = strips_[task % strips_.count()];
      const int64_t end = std::min(lines.end(), whole);
      const int64_t rest = std::min(size_ % width_ - strip.first, strip.count);

      for (int64_t line = lines.first; line < end; line += kLinesPerRun) {
        visit({line * width_ + strip.first, std::min(kLinesPerRun, end - line), strip}, stretch, worker);
      }

      // The last line may be only partly filled.
      if (lines.end() > whole && rest > 0) {
        visit({whole * width_ + strip.first, 1, {strip.first, rest}}, stretch, worker);
      }
    });
  }

  /// Calls `visit(part, offset of the line, start of the strip)` for each vector of a run. The arguments are copies, so
  /// that they stay in registers.
  template <class Visit>
  HWY_INLINE void for_each_vector_of(LineRun run, const Visit visit) const {
    for (int64_t line = 0, width = width_; line < run.lines; ++line) {
      for_each_vector(run.strip.count, [&](auto part) { visit(part, run.offset + line * width, run.strip.first); });
    }
  }

  /// Computes two sums for each channel. `add_run(run, floats, doubles)` sums a run into two lines of floats, which
  /// start as zeros, and then adds those to its stretch's two lines of doubles.
  [[nodiscard]] std::vector<double> sums(c10::function_ref<void(const LineRun&, float*, double*)> add_run) const {
    std::vector<double> partial(stretches_.count() * 2 * width_);
    std::vector<double> totals(2 * channels_);
    const Workspace floats(2 * width_, worker_count());

    for_each_run([&](const LineRun& run, int64_t stretch, int64_t worker) {
      for (const int64_t line : {int64_t{0}, width_}) {
        std::fill_n(floats[worker] + line + run.strip.first, run.strip.count, 0.0F);
      }
      add_run(run, floats[worker], &partial[stretch * 2 * width_]);
    });

    // Add the stretches in their order, and fold each line down to the channels.
    for (int64_t line = 0; line < 2 * stretches_.count(); ++line) {
      double* const total = &totals[line % 2 * channels_];
      for (int64_t first = line * width_; first < (line + 1) * width_; first += channels_) {
#pragma omp simd
        for (int64_t c = 0; c < channels_; ++c) total[c] += partial[first + c];
      }
    }
    return totals;
  }

 private:
  static constexpr int64_t kMinWidth = 64;
  static constexpr int64_t kLinesPerRun = 64;
  static constexpr int64_t kMinLines = 32;
  static constexpr int64_t kMinElements = 1 << 14;
  static constexpr int64_t kMaxStretches = 128;

  int64_t size_, channels_, width_;
  Blocks stretches_, strips_;
};

/// Computes each channel's sum of x and of its square. The floats sum only the offsets from a run's first line, so that
/// a large mean does not cost the variance its digits.
template <class T>
std::vector<double> moments(const Lines& lines, const T* x) {
  const int64_t width = lines.width();
  return lines.sums([&](const LineRun& run, float* sums, double* totals) {
    const T* pivots = x + run.offset;
    lines.for_each_vector_of(run, [=](auto part, int64_t line, int64_t place) {
      const Vec offset = part.load(x + line) - part.load(pivots);
      part.store(part.load(sums + place) + offset, sums + place);
      part.store(fma(offset, offset, part.load(sums + width + place)), sums + width + place);
    });

    const auto count = static_cast<double>(run.lines);
    const int64_t first = run.strip.first;
    const int64_t end = run.strip.end();
#pragma omp simd
    for (int64_t c = first; c < end; ++c) {
      const double pivot = to_float(pivots[c - first]);
      const double sum = sums[c];
      totals[c] += sum + count * pivot;
      totals[width + c] += sums[width + c] + pivot * (2 * sum + count * pivot);
    }
  });
}

/// Writes `rows.statistics`. If the batch's own statistics are used, it takes them from `sums` and updates the running
/// ones.
void write_statistics(const NormRows& rows, const NormParameters& norm, const std::vector<double>& sums) {
  const int64_t channels = rows.channels;
  const auto count = static_cast<double>(rows.rows);
  for (int64_t c = 0; c < channels; ++c) {
    double mean = norm.running_mean[c];
    double variance = norm.running_variance[c];
    if (norm.own_statistics) {
      const double batch_mean = sums[c] / count;
      const double batch_variance = std::max(sums[channels + c] / count - batch_mean * batch_mean, 0.0);
      norm.running_mean[c] = static_cast<float>(mean + norm.momentum * (batch_mean - mean));
      norm.running_variance[c] =
          static_cast<float>(variance + norm.momentum * (batch_variance * count / (count - 1) - variance));
      mean = batch_mean;
      variance = batch_variance;
    }

    const double inverse_std = 1 / std::sqrt(variance + norm.epsilon);
    rows.statistics[c] = static_cast<float>(mean);
    rows.statistics[channels + c] = static_cast<float>(inverse_std);
    rows.statistics[2 * channels + c] = static_cast<float>(inverse_std * norm.weight[c]);
    rows.statistics[3 * channels + c] = norm.bias[c];
  }
}

/// The statistics, repeated along a line.
struct NormLines {
  std::vector<float> means, scales, shifts;

  NormLines(const Lines& lines, const NormRows& rows)
      : means(lines.tiled(rows.statistics)),
        scales(lines.tiled(rows.statistics + 2 * rows.channels)),
        shifts(lines.tiled(rows.statistics + 3 * rows.channels)) {}
};

template <class T, Activation kActivation>
void normalise(const NormRows& rows, const NormParameters& norm, const T* residual) {
  const Lines lines(rows.rows, rows.channels);
  const T* x = static_cast<const T*>(rows.x);
  T* y = static_cast<T*>(rows.y);
  write_statistics(rows, norm, norm.own_statistics ? moments(lines, x) : std::vector<double>());

  const NormLines numbers(lines, rows);
  const float* mean = numbers.means.data();
  const float* scale = numbers.scales.data();
  const float* shift = numbers.shifts.data();

  lines.for_each_run([&](const LineRun& run, int64_t, int64_t) {
    lines.for_each_vector_of(run, [=](auto part, int64_t line, int64_t place) {
      Vec value =
          fma(part.load(x + line) - part.load(mean + place), part.load(scale + place), part.load(shift + place));
      if (residual != nullptr) value += part.load(residual + line);
      if constexpr (kActivation == Activation::kRelu) value = relu(value);
      if constexpr (kActivation == Activation::kSilu) value = silu(value).value;
      part.store(value, y + line);
    });
  });
}

/// Computes the gradient before the activation. Without a residual, the activation's input is computed again from x,
/// which saves reading y.
template <class T, Activation kActivation>
struct InnerGradient {
  const T *dy, *y;  ///< `y` is null without a residual.
  const float *scale, *shift;

  template <class Part>
  HWY_INLINE Vec operator()(Part part, int64_t line, int64_t place, Vec centred) const {
    const Vec upstream = part.load(dy + line);
    if constexpr (kActivation == Activation::kNone) return upstream;
    if (y != nullptr) return where_positive(part.load(y + line), upstream);
    const Vec input = fma(centred, part.load(scale + place), part.load(shift + place));
    return kActivation == Activation::kRelu ? where_positive(input, upstream) : upstream * silu(input).derivative;
  }
};

template <class T, Activation kActivation>
void normalise_backward(const NormRows& rows, const NormGradients& gradients) {
  const Lines lines(rows.rows, rows.channels);
  const NormLines numbers(lines, rows);
  const int64_t width = lines.width();
  const int64_t channels = rows.channels;
  const T* x = static_cast<const T*>(rows.x);
  T* dx = static_cast<T*>(gradients.dx);
  T* kept = static_cast<T*>(gradients.inner);
  const float* mean = numbers.means.data();
  const float* scale = numbers.scales.data();

  const InnerGradient<T, kActivation> inner{static_cast<const T*>(gradients.dy), static_cast<const T*>(rows.y), scale,
                                            numbers.shifts.data()};

  // The first pass sums that gradient, and its product with the centred input.
  const std::vector<double> sums = lines.sums([&](const LineRun& run, float* floats, double* totals) {
    lines.for_each_vector_of(run, [=](auto part, int64_t line, int64_t place) {
      const Vec centred = part.load(x + line) - part.load(mean + place);
      const Vec gradient = inner(part, line, place, centred);
      if (kept != nullptr) part.store(gradient, kept + line);
      part.store(part.load(floats + place) + gradient, floats + place);
      part.store(fma(gradient, centred, part.load(floats + width + place)), floats + width + place);
    });

    for (const int64_t first : {run.strip.first, width + run.strip.first}) {
      const int64_t end = first + run.strip.count;
#pragma omp simd
      for (int64_t c = first; c < end; ++c) totals[c] += floats[c];
    }
  });

  // With these numbers per channel, dx = gradient * scale + centred * slope + offset.
  const double factor = gradients.own_statistics ? -1 / static_cast<double>(rows.rows) : 0;
  std::vector<float> slopes(channels);
  std::vector<float> offsets(channels);
  for (int64_t c = 0; c < channels; ++c) {
    const double inverse_std = rows.statistics[channels + c];
    const double dweight = sums[channels + c] * inverse_std;
    gradients.dbias[c] = static_cast<float>(sums[c]);
    gradients.dweight[c] = static_cast<float>(dweight);
    slopes[c] = static_cast<float>(factor * scale[c] * dweight * inverse_std);
    offsets[c] = static_cast<float>(factor * scale[c] * sums[c]);
  }
  slopes = lines.tiled(slopes.data());
  offsets = lines.tiled(offsets.data());

  // The second pass writes dx.
  const float* slope = slopes.data();
  const float* offset = offsets.data();
  lines.for_each_run([&](const LineRun& run, int64_t, int64_t) {
    lines.for_each_vector_of(run, [=](auto part, int64_t line, int64_t place) {
      const Vec centred = part.load(x + line) - part.load(mean + place);
      const Vec gradient = kept != nullptr ? part.load(kept + line) : inner(part, line, place, centred);
      const Vec correction = fma(centred, part.load(slope + place), part.load(offset + place));
      part.store(fma(gradient, part.load(scale + place), correction), dx + line);
    });
  });
}

/// Calls `run.template operator()<element type, activation>()`.
template <class Run>
void with_norm_types(const NormRows& rows, const Run& run) {
  with_element(rows.element, [&]<class T> {
    if (rows.activation == Activation::kNone) run.template operator()<T, Activation::kNone>();
    if (rows.activation == Activation::kRelu) run.template operator()<T, Activation::kRelu>();
    if (rows.activation == Activation::kSilu) run.template operator()<T, Activation::kSilu>();
  });
}

}  // namespace

void batch_norm_forward(const NormRows& rows, const NormParameters& norm, const void* residual) {
  with_norm_types(rows, [&]<class T, Activation kActivation> {
    normalise<T, kActivation>(rows, norm, static_cast<const T*>(residual));
  });
}

void batch_norm_backward(const NormRows& rows, const NormGradients& gradients) {
  with_norm_types(rows, [&]<class T, Activation kActivation> { normalise_backward<T, kActivation>(rows, gradients); });
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
