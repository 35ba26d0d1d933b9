// A convolution as one matrix product, in which each output pixel's row is its patch of the input. It serves any
// kernel without dilation or groups. Patches are gathered a block at a time, and a plain 1 x 1 kernel needs none.
#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/product.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

bool is_pointwise(const Convolution& conv) { return conv.kernel == 1 && conv.stride == 1 && conv.padding == 0; }
int64_t patch_size(const Convolution& conv) { return conv.kernel * conv.kernel * conv.in.channels; }

/// `SampleRows::gather` for the patches of `x`. A patch is `kernel` runs of floats, one from each of its image rows.
struct PatchGatherer {
  const Convolution& conv;
  const float* x;

  void operator()(Range pixels, Range columns, float* to, int64_t to_stride) const {
    const MapShape in = conv.in, out = conv.out;
    const int64_t run = conv.kernel * in.channels, line = in.width * in.channels, total = in.pixels() * in.channels;
    const int64_t first_run = columns.first / run, end_run = divide_up(columns.end(), run);
    int64_t image = pixels.first / (out.height * out.width), row = pixels.first / out.width % out.height,
            column = pixels.first % out.width;

    for (int64_t done = 0; done < pixels.count; ++done, to += to_stride) {
      const int64_t left = (column * conv.stride - conv.padding) * in.channels;
      for (int64_t tap_row = first_run; tap_row < end_run; ++tap_row) {
        // The part of this run that is wanted, as places in the image row.
        const int64_t begin = left + std::max<int64_t>(columns.first - tap_row * run, 0),
                      end = left + std::min(columns.end() - tap_row * run, run);
        const int64_t y = row * conv.stride - conv.padding + tap_row, start = (image * in.height + y) * line;
        float* target = to + std::max<int64_t>(tap_row * run - columns.first, 0);
        const bool inside = y >= 0 && y < in.height;

        if (inside && begin >= 0 && end <= line && start + end + kLanes <= total) {
          // Whole vectors are fastest. What they write past the end, the next run overwrites.
          for (int64_t i = 0; i < end - begin; i += kLanes) store(load(x + start + begin + i), target + i);
          continue;
        }
        for (int64_t i = 0; i < end - begin; i += kLanes) store(zeros(), target + i);
        const int64_t first = std::max<int64_t>(begin, 0), count = std::min(end, line) - first;
        if (inside && count > 0) copy_floats(x + start + first, count, target + first - begin);
      }

      if (++column < out.width) continue;
      column = 0;
      if (++row < out.height) continue;
      row = 0;
      ++image;
    }
  }
};

SampleRows patches_of(const PatchGatherer& gatherer) {
  if (is_pointwise(gatherer.conv)) return {.stored = {gatherer.x, gatherer.conv.in.channels}};
  return {.gather = gatherer};
}

/// One image row of the input's gradient: each pixel is the sum of its places in the patches that cover it.
void add_up_patches(const Convolution& conv, const float* dpatches, int64_t line, float* dx) {
  const int64_t channels = conv.in.channels, floats = conv.in.width * channels;
  const int64_t image = line / conv.in.height, y = line % conv.in.height + conv.padding;
  float* const sums = dx + line * floats;
  std::fill_n(sums, floats, 0.0F);

  for (int64_t tap_row = y % conv.stride; tap_row < conv.kernel && tap_row <= y; tap_row += conv.stride) {
    const int64_t row = (y - tap_row) / conv.stride;
    if (row >= conv.out.height) continue;
    for (int64_t column = 0; column < conv.out.width; ++column) {
      const int64_t pixel = (image * conv.out.height + row) * conv.out.width + column;
      const int64_t left = (column * conv.stride - conv.padding) * channels, first = std::max<int64_t>(left, 0),
                    end = std::min(left + conv.kernel * channels, floats);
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
  const int64_t size = patch_size(conv), pixels = conv.out.height * conv.out.width;
  const Matrix weights{conv.weights, size};
  if (is_pointwise(conv)) {
    multiply({conv.out.pixels(), size, conv.out.channels}, {{dy, conv.out.channels}}, weights, {dx, size});
    return;
  }

  // The patches' gradients may be many times the input's, so they are made for a few images at a time.
  constexpr int64_t kMostFloatsEach = 1 << 19;
  const Blocks groups(conv.in.images, kMostFloatsEach * worker_count() / (pixels * size));
  const Workspace dpatches(groups.longest() * pixels * size);
  for (int64_t group = 0; group < groups.count(); ++group) {
    const auto [first, images] = groups[group];
    multiply({images * pixels, size, conv.out.channels}, {{dy + first * pixels * conv.out.channels, conv.out.channels}},
             weights, {dpatches[0], size});
    const int64_t offset = first * conv.in.height * conv.in.width * conv.in.channels;
    const Blocks lines(images * conv.in.height, (1 << 13) / (conv.in.width * conv.in.channels));
    for_each_task(lines.count(), [&](int64_t task, int64_t) {
      for (int64_t line = lines[task].first, end = lines[task].end(); line < end; ++line)
        add_up_patches(conv, dpatches[0], line, dx + offset);
    });
  }
}

void direct_weight_gradient(const Convolution& conv, const float* x, const float* dy, float* dweights) {
  const PatchGatherer gatherer{conv, x};
  multiply_over_samples({conv.out.channels, patch_size(conv), conv.out.pixels()}, {dy, conv.out.channels},
                        patches_of(gatherer), dweights, /*column_sums=*/nullptr);
}

}  // namespace

const ConvolutionMethod kDirect{direct_forward, direct_input_gradient, direct_weight_gradient};

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
