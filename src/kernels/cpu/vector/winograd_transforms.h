// Moves tiles of images and filters to Winograd's points and back, a vector of channels at a time.
#pragma once

#include "kernels/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {

/// How an image is cut into tiles. A dilated convolution is `dilation` x `dilation` plain ones, on interleaved grids.
struct Tiling {
  int64_t images, dilation;
  int64_t down, across;  ///< Tiles in one grid.

  Tiling(const MapShape& out, int64_t side, int64_t dilation)
      : images(out.images),
        dilation(dilation),
        down(divide_up(divide_up(out.height, dilation), side)),
        across(divide_up(divide_up(out.width, dilation), side)) {}

  [[nodiscard]] int64_t count() const { return images * dilation * dilation * down * across; }
};

/// Channels are transformed and multiplied in blocks of at most this many.
inline constexpr int64_t kChannelBlock = 64;

/// A transform costs about as much as multiplying with this many more channels or tiles.
inline constexpr int64_t kTransformWork = 10;

/// For each block of channels and each point, a matrix of tiles by channels.
struct Points {
  float* data = nullptr;
  int64_t row_stride, point_stride, block_stride;

  /// With no data yet. The extra line keeps the points of a tile out of each other's cache sets.
  Points(int64_t points, int64_t rows, int64_t channels)
      : row_stride(round_up(std::min(channels, kChannelBlock), kLanes)),
        point_stride((divide_up(rows * row_stride, kCacheLine) | 1) * kCacheLine),
        block_stride(points * point_stride) {}

  [[nodiscard]] int64_t floats(int64_t channels) const { return divide_up(channels, kChannelBlock) * block_stride; }

  [[nodiscard]] Points at(float* memory) const {
    Points placed = *this;
    placed.data = memory;
    return placed;
  }

  [[nodiscard]] float* row(int64_t point, int64_t row, int64_t channel) const {
    return data + channel / kChannelBlock * block_stride + point * point_stride + row * row_stride +
           channel % kChannelBlock;
  }
};

/// The 3 x 3 filters from each of some input channels to some output channels, whose stride is 1.
struct Filters {
  const float* data;
  int64_t tap_stride, in_stride;
};

/// The transforms of one scheme, so that the code that arranges them is compiled once for all schemes.
struct WinogradTransforms {
  int64_t points;  ///< Of a whole tile.
  int64_t side;    ///< Of a tile of outputs.

  /// The points hold only these tiles and channels.
  void (*inputs)(const void* x, const MapShape&, const Tiling&, Range tiles, Range channels, const Points& to);
  void (*outputs)(const Points& from, const MapShape&, const Tiling&, Range tiles, Range channels, const Finish&,
                  void* y);

  /// To rows of `to_stride` floats, one for each input channel, with `point_stride` floats between the points.
  void (*filters)(const Filters&, int64_t ins, int64_t outs, float* to, int64_t to_stride, int64_t point_stride);
};

/// What the gradient of the weights needs beside `inputs`.
struct WinogradGradientTransforms {
  void (*output_gradients)(const void* dy, const MapShape&, const Tiling&, Range tiles, Range channels,
                           const Points& to);

  /// From a row for each output channel, of one block of input channels, to weights [rows, 3, 3, `tap_stride`].
  void (*filter_gradients)(const Points& from, int64_t rows, int64_t channels, bool add, int64_t tap_stride, float* to);
};

struct WinogradKind {
  WinogradTransforms forward, input_gradient;
  WinogradGradientTransforms weight_gradient;
};

const WinogradKind& winograd_kind_of(const Convolution& conv);

void winograd_weight_gradient(const Convolution& conv, const void* x, const void* dy, float* dweights);

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
