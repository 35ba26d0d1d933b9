// Depthwise convolution, in which each channel has a filter of its own. A vector holds neighbouring channels.
#include "kernels/cpu/vector/block_product.h"
#include "kernels/cpu/vector/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

constexpr int64_t kRunOfPixels = 8;  ///< Neighbouring outputs that are summed in registers.

constexpr int64_t kWidestStrip = 512;  ///< Of channels. Memory is fastest when whole pixels are read.

/// A filter that slides over a source map. The gradient of the input slides the flipped filter over the gradient of
/// the output, whose pixels are `spread` apart with zeros between.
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

/// The source rows under the filter, copied with their zeros so that the sums need no test of bounds.
class RowWindow {
 public:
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

  /// One for each row of the filter, or null for a row that is all zeros.
  [[nodiscard]] std::array<const float*, kLargestDepthwiseKernel> rows() const {
    std::array<const float*, kLargestDepthwiseKernel> found{};
    for (int64_t i = 0; i < slide_.kernel; ++i)
      found[i] = place_of(top_ + i, slide_.source.height) < 0 ? nullptr : slot(top_ + i);
    return found;
  }

 private:
  /// The source's row or column at a padded place; -1 for zeros.
  [[nodiscard]] int64_t place_of(int64_t padded, int64_t length) const {
    const int64_t place = padded - slide_.padding;
    if (place < 0 || place >= length * slide_.spread) return -1;
    if (slide_.spread == 1) return place;
    return place % slide_.spread == 0 ? place / slide_.spread : -1;
  }

  [[nodiscard]] float* slot(int64_t padded_row) const {
    return memory_ + padded_row % slide_.kernel * width(slide_) * pixel_stride(channels_);
  }

  void copy_row(int64_t padded_row) const {
    const MapShape map = slide_.source;
    const int64_t y = place_of(padded_row, map.height), channels = channels_, columns = width(slide_);
    if (y < 0) return;
    float* to = slot(padded_row);
    for (int64_t column = 0; column < columns; ++column, to += pixel_stride(channels)) {
      if (const int64_t x = place_of(column, map.width); x >= 0) {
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

/// One row of the target. `taps` is [kernel, kernel, channels], and `offset` is that of the row's first result.
void filter_row(const Slide& slide, const RowWindow& window, const float* taps, Range strip, const Finish& given,
                int64_t offset, float* y) {
  const int64_t kernel = slide.kernel, channels = slide.target.channels, width = slide.target.width;
  const int64_t pixel = RowWindow::pixel_stride(strip.count), step = slide.stride * pixel;
  const Finish finish = given;
  const auto rows = window.rows();

  for (int64_t first = 0; first < width; first += kRunOfPixels) {
    for_each_vector(strip.count, [&](auto part) {
      std::array<Vec, kRunOfPixels> sums = zero_run();
      for (int64_t i = 0; i < kernel; ++i) {
        if (rows[i] == nullptr) continue;
        const float *from = rows[i] + first * step + part.at, *tap = taps + i * kernel * channels + strip.first;
        for (int64_t j = 0; j < kernel; ++j, from += pixel, tap += channels) {
          const Vec weight = part.load(tap);
#pragma GCC unroll 8
          for (int n = 0; n < kRunOfPixels; ++n) sums[n] = fma(weight, load(from + n * step), sums[n]);
        }
      }
#pragma GCC unroll 8
      for (int n = 0; n < kRunOfPixels; ++n) {
        const int64_t place = offset + (first + n) * channels;
        if (first + n < width) part.store(finished(sums[n], finish, part, strip.first, place), y + place);
      }
    });
  }
}

void slide_filter(const Slide& slide, const float* source, const float* taps, const Finish& finish, float* y) {
  const MapShape target = slide.target;
  const DepthwiseTasks tasks(target,
                             balanced_block(target.height, 2, 32, DepthwiseTasks(target, target.height).count()));
  const Workspace windows(RowWindow::floats(slide, tasks.strips.longest()), worker_count());
  for_each_task(tasks.count(), [&](int64_t task, int64_t worker) {
    const Range band = tasks.band(task), strip = tasks.strip(task);
    RowWindow window(slide, source, tasks.image(task), strip, windows[worker]);
    for (int64_t row = band.first; row < band.end(); ++row) {
      window.move_to(row);
      const int64_t offset = (tasks.image(task) * target.height + row) * target.width * target.channels + strip.first;
      filter_row(slide, window, taps, strip, finish, offset, y);
    }
  });
}

/// Adds one row's share to `sums`, which is [kernel, kernel, channels]. `dy` is that row.
void add_tap_gradients(const Slide& slide, const RowWindow& window, const float* dy, Range strip, float* sums) {
  const int64_t kernel = slide.kernel, channels = slide.target.channels, width = slide.target.width;
  const int64_t pixel = RowWindow::pixel_stride(strip.count), step = slide.stride * pixel;
  const auto rows = window.rows();

  for (int64_t first = 0; first < width; first += kRunOfPixels) {
    for_each_vector(strip.count, [&](auto part) {
      std::array<Vec, kRunOfPixels> gradients;
#pragma GCC unroll 8
      for (int n = 0; n < kRunOfPixels; ++n)
        gradients[n] = first + n < width ? part.load(dy + (first + n) * channels + strip.first) : zeros();
      for (int64_t i = 0; i < kernel; ++i) {
        if (rows[i] == nullptr) continue;
        const float* from = rows[i] + first * step + part.at;
        float* sum = sums + i * kernel * channels + strip.first;
        for (int64_t j = 0; j < kernel; ++j, from += pixel, sum += channels) {
          Vec even = gradients[0] * load(from), odd = gradients[1] * load(from + step);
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

Slide forward_slide(const Convolution& conv) { return {conv.in, conv.out, conv.kernel, conv.stride, conv.padding, 1}; }

void depthwise_forward(const Convolution& conv, const float* x, const Finish& finish, float* y) {
  const int64_t count = conv.kernel * conv.kernel, channels = conv.in.channels;
  const Workspace taps(count * channels);
  transpose(conv.weights, count, channels, count, taps[0], channels);
  slide_filter(forward_slide(conv), x, taps[0], finish, y);
}

void depthwise_input_gradient(const Convolution& conv, const float* dy, float* dx) {
  const int64_t count = conv.kernel * conv.kernel, channels = conv.in.channels;
  const Workspace flipped(count * channels);
  transpose(conv.weights, count, channels, count, flipped[0] + (count - 1) * channels, -channels);
  slide_filter({conv.out, conv.in, conv.kernel, 1, conv.kernel - 1 - conv.padding, conv.stride}, dy, flipped[0], {},
               dx);
}

void depthwise_weight_gradient(const Convolution& conv, const float* x, const float* dy, float* dweights) {
  constexpr int64_t kLeastPixels = 256, kLeastLines = 8;
  const Slide slide = forward_slide(conv);
  const MapShape out = conv.out;
  const int64_t count = conv.kernel * conv.kernel, floats = count * out.channels, lines = out.images * out.height;
  const Blocks stretches = stretches_of_a_sum(lines, std::max(kLeastPixels / out.width, kLeastLines));
  const Blocks strips(out.channels, balanced_block(out.channels, 4 * kCacheLine, kWidestStrip, stretches.count()),
                      kCacheLine);
  const Workspace partial(floats, stretches.count()), total(floats),
      windows(RowWindow::floats(slide, strips.longest()), worker_count());

  for_each_task(stretches.count() * strips.count(), [&](int64_t task, int64_t worker) {
    const Range stretch = stretches[task / strips.count()], strip = strips[task % strips.count()];
    float* const sums = partial[task / strips.count()];
    for (int64_t tap = 0; tap < count; ++tap) std::fill_n(sums + tap * out.channels + strip.first, strip.count, 0.0F);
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
