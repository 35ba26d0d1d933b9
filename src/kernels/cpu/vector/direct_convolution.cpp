// A convolution as one matrix product (im2col), in which each output pixel's row is its patch of the input. It serves
// any kernel without dilation or groups. Patches are gathered a block at a time, and a plain 1 x 1 kernel needs no
// gathering.
#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/product.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

bool is_pointwise(const Convolution& conv) { return conv.kernel == 1 && conv.stride == 1 && conv.padding == 0; }
int64_t patch_size(const Convolution& conv) { return conv.kernel_rows() * conv.kernel * conv.in.channels; }

/// Gathers the patches of `x` for `SampleRows`. A patch is `kernel` runs of floats, one from each image row under it.
struct PatchGatherer {
  const Convolution& conv;
  const float* x;

  void operator()(Range pixels, Range columns, float* to, int64_t to_stride) const {
    const int64_t run = conv.kernel * conv.in.channels;
    for (int64_t pixel = pixels.first; pixel < pixels.end();) {
      const int64_t line = pixel / conv.out.width;
      const Range along{pixel % conv.out.width, std::min(pixels.end(), (line + 1) * conv.out.width) - pixel};
      const int64_t image = line / conv.out.height;
      const int64_t top = line % conv.out.height * conv.stride - conv.padding_rows();

      for (int64_t tap_row = columns.first / run; tap_row * run < columns.end(); ++tap_row) {
        const int64_t first = std::max(columns.first, tap_row * run);
        const int64_t end = std::min(columns.end(), (tap_row + 1) * run);
        gather_runs(image, top + tap_row, along, {first - tap_row * run, end - first},
                    to + (pixel - pixels.first) * to_stride + first - columns.first, to_stride);
      }
      pixel += along.count;
    }
  }

  /// Copies the `wanted` part of the runs in image row `y`, for some neighbouring output pixels. It writes whole
  /// vectors, which is fastest; what they write past the end of a run, the next run overwrites.
  void gather_runs(int64_t image, int64_t y, Range pixels, Range wanted, float* to, int64_t to_stride) const {
    const MapShape in = conv.in;
    const int64_t floats = y >= 0 && y < in.height ? in.width * in.channels : 0;
    const int64_t step = conv.stride * in.channels;
    const int64_t start = (image * in.height + y) * in.width * in.channels;
    const int64_t count = wanted.count;
    const int64_t last_whole = std::min(floats, in.pixels() * in.channels - start - kLanes) - count;
    const float* const source = x;

    int64_t begin = pixels.first * step - conv.padding * in.channels + wanted.first;
    for (int64_t n = 0; n < pixels.count; ++n, begin += step, to += to_stride) {
      if (begin >= 0 && begin <= last_whole) {
        for (int64_t i = 0; i < count; i += kLanes) store(load(source + start + begin + i), to + i);
        continue;
      }

      // This run reaches into the padding, or lies too near the end of `x` for a whole vector.
      for (int64_t i = 0; i < count; i += kLanes) store(zeros(), to + i);
      const int64_t first = std::max<int64_t>(begin, 0);
      const int64_t end = std::min(begin + count, floats);
      if (first < end) copy_floats(source + start + first, end - first, to + first - begin);
    }
  }
};

SampleRows patches_of(const PatchGatherer& gatherer) {
  if (is_pointwise(gatherer.conv)) return {.stored = {gatherer.x, gatherer.conv.in.channels}};
  return {.gather = gatherer};
}

/// Computes one image row of the input's gradient (col2im). Each pixel sums its entries in the patches that cover it.
void add_up_patches(const Convolution& conv, const float* dpatches, int64_t line, float* dx) {
  const int64_t channels = conv.in.channels;
  const int64_t floats = conv.in.width * channels;
  const int64_t image = line / conv.in.height;
  const int64_t y = line % conv.in.height + conv.padding_rows();
  float* const sums = dx + line * floats;
  std::fill_n(sums, floats, 0.0F);

  for (int64_t tap_row = y % conv.stride; tap_row < conv.kernel_rows() && tap_row <= y; tap_row += conv.stride) {
    const int64_t row = (y - tap_row) / conv.stride;
    if (row >= conv.out.height) continue;
    for (int64_t column = 0; column < conv.out.width; ++column) {
      const int64_t pixel = (image * conv.out.height + row) * conv.out.width + column;
      const int64_t left = (column * conv.stride - conv.padding) * channels;
      const int64_t first = std::max<int64_t>(left, 0);
      const int64_t end = std::min(left + conv.kernel * channels, floats);
      const float* terms = dpatches + pixel * patch_size(conv) + tap_row * conv.kernel * channels + first - left;
      for_each_vector(std::max<int64_t>(end - first, 0),
                      [=](auto part) { part.store(part.load(sums + first) + part.load(terms), sums + first); });
    }
  }
}

void direct_forward(const Convolution& conv, const float* x, const Finish& finish, float* y) {
  const PatchGatherer gatherer{conv, x};
  multiply({conv.out.pixels(), conv.out.channels, patch_size(conv)}, patches_of(gatherer),
           Matrix{conv.weights, patch_size(conv)}.transposed(), {y, conv.out.channels, finish});
}

void direct_input_gradient(const Convolution& conv, const float* dy, float* dx) {
  const int64_t size = patch_size(conv);
  const int64_t pixels = conv.out.height * conv.out.width;
  const Matrix weights{conv.weights, size};
  if (is_pointwise(conv)) {
    multiply({conv.out.pixels(), size, conv.out.channels}, {{dy, conv.out.channels}}, weights, {dx, size});
    return;
  }

  // The patches' gradients may be many times the size of the input's, so they are made for a few images at a time.
  constexpr int64_t kMaxFloatsPerWorker = 1 << 19;
  const Blocks groups(conv.in.images, kMaxFloatsPerWorker * worker_count() / (pixels * size));
  const Workspace dpatches(groups.longest() * pixels * size);
  for (int64_t group = 0; group < groups.count(); ++group) {
    const auto [first, images] = groups[group];
    multiply({images * pixels, size, conv.out.channels}, {{dy + first * pixels * conv.out.channels, conv.out.channels}},
             weights, {dpatches[0], size});

    const int64_t offset = first * conv.in.height * conv.in.width * conv.in.channels;
    constexpr int64_t kElementsPerTask = 1 << 13;
    const Blocks lines(images * conv.in.height, kElementsPerTask / (conv.in.width * conv.in.channels));
    for_each_task(lines.count(), [&](int64_t task, int64_t) {
      for (int64_t line = lines[task].first, end = lines[task].end(); line < end; ++line) {
        add_up_patches(conv, dpatches[0], line, dx + offset);
      }
    });
  }
}

void direct_weight_gradient(const Convolution& conv, const float* x, const float* dy, float* dweights) {
  const PatchGatherer gatherer{conv, x};
  multiply_over_samples({conv.out.channels, patch_size(conv), conv.out.pixels()}, {dy, conv.out.channels},
                        patches_of(gatherer), dweights, /*column_sums=*/nullptr);
}

}  // namespace

const ConvolutionMethod kDirect = on_floats<direct_forward, direct_input_gradient, direct_weight_gradient>();

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
