// Transforms tiles of images and filters to Winograd's points and back, one vector of channels at a time.
// winograd_schemes.h explains tiles and points.
#pragma once

#include "kernels/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {

/// How an image is cut into tiles. A dilated convolution is `dilation` x `dilation` plain ones, on interleaved grids.
struct Tiling {
  int64_t images, dilation;
  int64_t down, across;  ///< The number of tiles in one grid, along each axis.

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

/// The layout of transformed tiles: for each block of channels and each point, a matrix of tiles by channels.
struct Points {
  float* data = nullptr;
  int64_t row_stride, point_stride, block_stride;

  /// Makes a layout with no memory, which `at` then supplies. An odd number of cache lines per point keeps the points
  /// of a tile out of each other's cache sets.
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

/// A view of the 3 x 3 filters from some input channels to some output channels. The output channels have a stride
/// of 1.
struct Filters {
  const float* data;
  int64_t tap_stride, in_stride;
};

/// The transforms of one scheme. They are function pointers, so that the code that calls them is compiled once for all
/// schemes.
struct WinogradTransforms {
  int64_t points;  ///< The number of points in a whole tile.
  int64_t side;    ///< The side of a tile of outputs, in pixels.

  /// These two transform a range of tiles and of channels. The points hold only that range.
  void (*inputs)(const void* x, const MapShape&, const Tiling&, Range tiles, Range channels, const Points& to);
  void (*outputs)(const Points& from, const MapShape&, const Tiling&, Range tiles, Range channels, const Finish&,
                  void* y);

  /// Transforms filters to rows of `to_stride` floats, one per input channel, with `point_stride` floats between the
  /// points.
  void (*filters)(const Filters&, int64_t ins, int64_t outs, float* to, int64_t to_stride, int64_t point_stride);
};

/// The transforms that the gradient of the weights needs, beside `WinogradTransforms::inputs`.
struct WinogradGradientTransforms {
  void (*output_gradients)(const void* dy, const MapShape&, const Tiling&, Range tiles, Range channels,
                           const Points& to);

  /// Transforms points back to weights [rows, 3, 3, `tap_stride`]. The points have one row per output channel, for one
  /// block of input channels.
  void (*filter_gradients)(const Points& from, int64_t rows, int64_t channels, bool add, int64_t tap_stride, float* to);
};

/// All transforms of one kind of convolution: plain, strided or upsampled.
struct WinogradKind {
  WinogradTransforms forward, input_gradient;
  WinogradGradientTransforms weight_gradient;
};

const WinogradKind& winograd_kind_of(const Convolution& conv);

void winograd_weight_gradient(const Convolution& conv, const void* x, const void* dy, float* dweights);

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
