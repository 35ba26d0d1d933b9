// The CPU kernel of depthwise convolution, in which each channel has a filter of its own. A vector holds neighbouring
// channels.
#include "kernels/cpu/vector/block_product.h"
#include "kernels/cpu/vector/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

constexpr int64_t kRunOfPixels = 8;  ///< This many neighbouring outputs are summed in registers.

constexpr int64_t kWidestStrip = 512;  ///< The most channels in a task. Memory is fastest when whole pixels are read.

/// Describes a filter that slides over a source map. This also gives the gradient of the input: there the flipped
/// filter slides over the gradient of the output, whose pixels are set `spread` apart with zeros between.
struct Slide {
  MapShape source, target;
  int64_t kernel, stride, padding, spread;
};

/// A task takes a band of the target's rows in one image, and a strip of the channels.
struct DepthwiseTasks {
  Blocks bands, strips;
  int64_t images;

  DepthwiseTasks(const MapShape& target, int64_t longest_band)
      : bands(target.height, longest_band), strips(target.channels, kWidestStrip, kCacheLine), images(target.images) {}

  [[nodiscard]] int64_t count() const { return images * bands.count() * strips.count(); }
  [[nodiscard]] int64_t image(int64_t task) const { return task / (bands.count() * strips.count()); }
  [[nodiscard]] Range band(int64_t task) const { return bands[task / strips.count() % bands.count()]; }
  [[nodiscard]] Range strip(int64_t task) const { return strips[task % strips.count()]; }
};

/// A ring buffer of the source rows that lie under the filter. They are copied with their zero padding, so that the
/// sums need no bounds checks.
class RowWindow {
 public:
  /// An odd number of cache lines keeps neighbouring pixels out of each other's cache sets.
  static int64_t pixel_stride(int64_t channels) { return (divide_up(channels, kCacheLine) | 1) * kCacheLine; }
  static int64_t width(const Slide& slide) {
    return (round_up(slide.target.width, kRunOfPixels) - 1) * slide.stride + slide.kernel;
  }
  static int64_t floats(const Slide& slide, int64_t channels) {
    return slide.kernel * width(slide) * pixel_stride(channels);
  }

  RowWindow(const Slide& slide, const float* source, int64_t image, Range strip, float* memory)
      : slide_(slide),
        source_(source + image * slide.source.height * slide.source.width * slide.source.channels + strip.first),
        channels_(strip.count),
        memory_(memory) {}

  /// Moves down to where the filter lies for this row of the target.
  void move_to(int64_t target_row) {
    top_ = target_row * slide_.stride;
    for (next_ = std::max(next_, top_); next_ < top_ + slide_.kernel; ++next_) copy_row(next_);
  }

  /// Returns one pointer per row of the filter, which is null where the source row is all zeros.
  [[nodiscard]] std::array<const float*, kLargestDepthwiseKernel> rows() const {
    std::array<const float*, kLargestDepthwiseKernel> found{};
    for (int64_t i = 0; i < slide_.kernel; ++i) {
      found[i] = source_index(top_ + i, slide_.source.height) < 0 ? nullptr : slot(top_ + i);
    }
    return found;
  }

 private:
  /// The source's row or column at a padded position, or -1 where that holds zeros.
  [[nodiscard]] int64_t source_index(int64_t padded, int64_t length) const {
    const int64_t position = padded - slide_.padding;
    if (position < 0 || position >= length * slide_.spread) return -1;
    if (slide_.spread == 1) return position;
    return position % slide_.spread == 0 ? position / slide_.spread : -1;
  }

  [[nodiscard]] float* slot(int64_t padded_row) const {
    return memory_ + padded_row % slide_.kernel * width(slide_) * pixel_stride(channels_);
  }

  void copy_row(int64_t padded_row) const {
    const MapShape map = slide_.source;
    const int64_t y = source_index(padded_row, map.height);
    const int64_t channels = channels_;
    const int64_t columns = width(slide_);
    if (y < 0) return;

    float* to = slot(padded_row);
    for (int64_t column = 0; column < columns; ++column, to += pixel_stride(channels)) {
      if (const int64_t x = source_index(column, map.width); x >= 0) {
        const float* from = source_ + (y * map.width + x) * map.channels;
        for_each_vector(channels, [=](auto part) { store(part.load(from), to + part.at); });
      } else {
        for (int64_t c = 0; c < channels; c += kLanes) store(zeros(), to + c);
      }
    }
  }

  const Slide& slide_;
  const float* source_;
  int64_t channels_;
  float* memory_;
  int64_t top_ = 0, next_ = 0;
};

HWY_INLINE std::array<Vec, kRunOfPixels> zero_run() {
  std::array<Vec, kRunOfPixels> run;
#pragma GCC unroll 8
  for (Vec& sum : run) sum = zeros();
  return run;
}

/// Computes one row of the target. `taps` is [kernel, kernel, channels], and `offset` is the index of the row's first
/// result.
void filter_row(const Slide& slide, const RowWindow& window, const float* taps, Range strip, const Finish& given,
                int64_t offset, float* y) {
  const int64_t kernel = slide.kernel;
  const int64_t channels = slide.target.channels;
  const int64_t width = slide.target.width;
  const int64_t pixel = RowWindow::pixel_stride(strip.count);
  const int64_t step = slide.stride * pixel;
  const Finish finish = given;
  const auto rows = window.rows();

  for (int64_t first = 0; first < width; first += kRunOfPixels) {
    for_each_vector(strip.count, [&](auto part) {
      std::array<Vec, kRunOfPixels> sums = zero_run();
      for (int64_t i = 0; i < kernel; ++i) {
        if (rows[i] == nullptr) continue;
        const float* from = rows[i] + first * step + part.at;
        const float* tap = taps + i * kernel * channels + strip.first;
        for (int64_t j = 0; j < kernel; ++j, from += pixel, tap += channels) {
          const Vec weight = part.load(tap);
#pragma GCC unroll 8
          for (int n = 0; n < kRunOfPixels; ++n) sums[n] = fma(weight, load(from + n * step), sums[n]);
        }
      }

#pragma GCC unroll 8
      for (int n = 0; n < kRunOfPixels; ++n) {
        const int64_t position = offset + (first + n) * channels;
        if (first + n < width) part.store(finished(sums[n], finish, part, strip.first, position), y + position);
      }
    });
  }
}

void slide_filter(const Slide& slide, const float* source, const float* taps, const Finish& finish, float* y) {
  const MapShape target = slide.target;
  const DepthwiseTasks tasks(target, balanced_block_length(target.height, /*shortest=*/2, /*longest=*/32,
                                                           DepthwiseTasks(target, target.height).count()));
  const Workspace windows(RowWindow::floats(slide, tasks.strips.longest()), worker_count());

  for_each_task(tasks.count(), [&](int64_t task, int64_t worker) {
    const Range band = tasks.band(task);
    const Range strip = tasks.strip(task);
    RowWindow window(slide, source, tasks.image(task), strip, windows[worker]);
    for (int64_t row = band.first; row < band.end(); ++row) {
      window.move_to(row);
      const int64_t offset = (tasks.image(task) * target.height + row) * target.width * target.channels + strip.first;
      filter_row(slide, window, taps, strip, finish, offset, y);
    }
  });
}

/// Adds one output row's terms to the weight's gradient in `sums`, which is [kernel, kernel, channels]. `dy` is that
/// row's gradient.
void add_tap_gradients(const Slide& slide, const RowWindow& window, const float* dy, Range strip, float* sums) {
  const int64_t kernel = slide.kernel;
  const int64_t channels = slide.target.channels;
  const int64_t width = slide.target.width;
  const int64_t pixel = RowWindow::pixel_stride(strip.count);
  const int64_t step = slide.stride * pixel;
  const auto rows = window.rows();

  for (int64_t first = 0; first < width; first += kRunOfPixels) {
    for_each_vector(strip.count, [&](auto part) {
      std::array<Vec, kRunOfPixels> gradients;
#pragma GCC unroll 8
      for (int n = 0; n < kRunOfPixels; ++n) {
        gradients[n] = first + n < width ? part.load(dy + (first + n) * channels + strip.first) : zeros();
      }

      for (int64_t i = 0; i < kernel; ++i) {
        if (rows[i] == nullptr) continue;
        const float* from = rows[i] + first * step + part.at;
        float* sum = sums + i * kernel * channels + strip.first;
        for (int64_t j = 0; j < kernel; ++j, from += pixel, sum += channels) {
          Vec even = gradients[0] * load(from);
          Vec odd = gradients[1] * load(from + step);
#pragma GCC unroll 4
          for (int n = 2; n < kRunOfPixels; n += 2) {
            even = fma(gradients[n], load(from + n * step), even);
            odd = fma(gradients[n + 1], load(from + (n + 1) * step), odd);
          }
          part.store(part.load(sum) + (even + odd), sum);
        }
      }
    });
  }
}

Slide forward_slide(const Convolution& conv) {
  return {.source = conv.in,
          .target = conv.out,
          .kernel = conv.kernel,
          .stride = conv.stride,
          .padding = conv.padding,
          .spread = 1};
}

void depthwise_forward(const Convolution& conv, const float* x, const Finish& finish, float* y) {
  const int64_t count = conv.kernel * conv.kernel;
  const int64_t channels = conv.in.channels;
  const Workspace taps(count * channels);
  transpose(conv.weights, count, channels, count, taps[0], channels);
  slide_filter(forward_slide(conv), x, taps[0], finish, y);
}

void depthwise_input_gradient(const Convolution& conv, const float* dy, float* dx) {
  const int64_t count = conv.kernel * conv.kernel;
  const int64_t channels = conv.in.channels;
  const Workspace flipped(count * channels);

  // Transposing with a negative stride also reverses the order of the taps.
  transpose(conv.weights, count, channels, count, flipped[0] + (count - 1) * channels, -channels);
  slide_filter({.source = conv.out,
                .target = conv.in,
                .kernel = conv.kernel,
                .stride = 1,
                .padding = conv.kernel - 1 - conv.padding,
                .spread = conv.stride},
               dy, flipped[0], /*finish=*/{}, dx);
}

void depthwise_weight_gradient(const Convolution& conv, const float* x, const float* dy, float* dweights) {
  constexpr int64_t kMinPixels = 256;
  constexpr int64_t kMinLines = 8;
  const Slide slide = forward_slide(conv);
  const MapShape out = conv.out;
  const int64_t count = conv.kernel * conv.kernel;
  const int64_t floats = count * out.channels;
  const int64_t lines = out.images * out.height;

  // A line is one output row of one image. Each stretch of lines gets sums of its own, which are added at the end.
  const Blocks stretches = cut_sum_into_stretches(lines, std::max(kMinPixels / out.width, kMinLines));
  const Blocks strips(out.channels,
                      balanced_block_length(out.channels, 4 * kCacheLine, kWidestStrip, stretches.count()), kCacheLine);
  const Workspace partial(floats, stretches.count());
  const Workspace total(floats);
  const Workspace windows(RowWindow::floats(slide, strips.longest()), worker_count());

  for_each_task(stretches.count() * strips.count(), [&](int64_t task, int64_t worker) {
    const Range stretch = stretches[task / strips.count()];
    const Range strip = strips[task % strips.count()];
    float* const sums = partial[task / strips.count()];
    for (int64_t tap = 0; tap < count; ++tap) std::fill_n(sums + tap * out.channels + strip.first, strip.count, 0.0F);

    // A stretch may span several images, and each needs a new window.
    for (int64_t line = stretch.first; line < stretch.end();) {
      RowWindow window(slide, x, line / out.height, strip, windows[worker]);
      for (const int64_t end = std::min(stretch.end(), round_up(line + 1, out.height)); line < end; ++line) {
        window.move_to(line % out.height);
        add_tap_gradients(slide, window, dy + line * out.width * out.channels, strip, sums);
      }
    }
  });

  add_parts(partial, stretches.count(), floats, total[0]);
  transpose(total[0], out.channels, count, out.channels, dweights, count);
}

}  // namespace

const ConvolutionMethod kDepthwise =
    on_floats<depthwise_forward, depthwise_input_gradient, depthwise_weight_gradient>();

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
