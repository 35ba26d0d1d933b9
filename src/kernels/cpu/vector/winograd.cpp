// 3 x 3 convolutions by Winograd's method: transform the tiles and the filters, multiply one pair of matrices for each
// point, and transform back. winograd_schemes.h explains tiles and points.
//
// The transformed filters are four times the size of the weights, and the transformed tiles over twice that of the
// image. So whichever is larger is made a block at a time, and never leaves the cache. A task transforms its own tiles
// even if another needs the same ones, which is faster than fetching them from a core that may be on another chip.
#include "kernels/cpu/vector/block_product.h"
#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/winograd_transforms.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

Range channel_block(int64_t block, int64_t channels) {
  return {block * kChannelBlock, std::min(kChannelBlock, channels - block * kChannelBlock)};
}

/// Runs a convolution, or the gradient of its input, which is a convolution too.
class WinogradPass {
 public:
  /// `weights` is the matrix [in, out] of the first tap, and the other taps follow `tap_stride` apart.
  WinogradPass(const WinogradTransforms& transforms, const MapShape& in, const MapShape& out, int64_t dilation,
               const Matrix& weights, int64_t tap_stride)
      : transforms_(transforms),
        in_(in),
        out_(out),
        tiling_(out, transforms.side, dilation),
        weights_(weights),
        tap_stride_(tap_stride),
        in_blocks_(divide_up(in.channels, kChannelBlock)),
        panels_(divide_up(out.channels, kPanelWidth)),
        panel_size_(panel_size(std::min(in.channels, kChannelBlock))) {}

  void run(const void* x, const Finish& finish, void* y) const {
    const int64_t filter_floats = transforms_.points * in_.channels * out_.channels;
    if (filter_floats <= kMaxSharedFilters && tiling_.count() >= kTilesToShareFilters * worker_count()) {
      run_by_tiles(x, finish, y);
    } else {
      run_by_filters(x, finish, y);
    }
  }

 private:
  // Both ways of running add in the same order, so the choice between them may depend on the batch and the workers.
  static constexpr int64_t kMaxSharedFilters = 3 << 20;
  static constexpr int64_t kTilesToShareFilters = 48;

  // A task of `run_by_tiles` should fit the L2 cache, and one of `run_by_filters` the L3 cache.
  static constexpr int64_t kL2CacheFloats = 1 << 16;
  static constexpr int64_t kL3CacheFloats = 3 << 20;

  // With fewer tiles, each filter would be used too few times once it is fetched.
  static constexpr int64_t kMinTiles = 24;
  static constexpr int64_t kMaxTiles = 144;

  static int64_t transposed_size() { return 9 * kChannelBlock * kPanelWidth; }

  /// Transforms the filters from one block of input channels to one panel of output channels.
  void transform_filters(int64_t block, int64_t panel, float* buffer, float* to, int64_t point_stride) const {
    const Range ins = channel_block(block, in_.channels);
    const int64_t first = panel * kPanelWidth;
    const int64_t outs = std::min(kPanelWidth, out_.channels - first);
    Filters filters{weights_.at(ins.first, first), tap_stride_, weights_.row_stride};

    // The transform needs neighbouring output channels to be contiguous.
    if (weights_.column_stride != 1) {
      for (int64_t tap = 0; tap < 9; ++tap) {
        transpose(filters.data + tap * tap_stride_, weights_.column_stride, outs, ins.count, buffer + tap * kPanelWidth,
                  9 * kPanelWidth);
      }
      filters = {buffer, kPanelWidth, 9 * kPanelWidth};
    }

    transforms_.filters(filters, ins.count, outs, to, kPanelWidth, point_stride);
  }

  /// Transforms all filters first. Each task then takes a block of tiles all the way from the input to the output.
  void run_by_tiles(const void* x, const Finish& finish, void* y) const {
    const int64_t points = transforms_.points;
    const int64_t point_stride = ((panels_ * in_blocks_) | 1) * panel_size_;
    const Workspace filters(points * point_stride);
    const Workspace buffers(transposed_size(), worker_count());
    for_each_task(in_blocks_ * panels_, [&](int64_t task, int64_t worker) {
      transform_filters(task / panels_, task % panels_, buffers[worker], filters[0] + task * panel_size_, point_stride);
    });

    const int64_t tiles_that_fit = kL2CacheFloats / (points * (in_.channels + std::min(out_.channels, kChannelBlock)));
    const Blocks blocks(
        tiling_.count(),
        balanced_block_length(tiling_.count(), kMinTiles / 2, std::clamp(tiles_that_fit, kMinTiles, 4 * kMinTiles)),
        kRegisterRows);
    const Points input_layout(points, blocks.longest(), in_.channels);
    const Points product_layout(points, blocks.longest(), out_.channels);
    const Workspace input_memory(input_layout.floats(in_.channels), worker_count());
    const Workspace product_memory(product_layout.block_stride, worker_count());

    for_each_task(blocks.count(), [&](int64_t task, int64_t worker) {
      const Range tiles = blocks[task];
      const Points inputs = input_layout.at(input_memory[worker]);
      const Points products = product_layout.at(product_memory[worker]);
      transforms_.inputs(x, in_, tiling_, tiles, {0, in_.channels}, inputs);

      for (int64_t out_block = 0; out_block * kChannelBlock < out_.channels; ++out_block) {
        const Range outs = channel_block(out_block, out_.channels);
        for (int64_t point = 0; point < points; ++point) {
          for (int64_t block = 0; block < in_blocks_; ++block) {
            const int64_t panel = block * panels_ + outs.first / kPanelWidth;
            multiply_point(point, block, tiles.count, outs.count, inputs,
                           filters[0] + point * point_stride + panel * panel_size_, products);
          }
        }
        transforms_.outputs(products, out_, tiling_, tiles, outs, finish, y);
      }
    });
  }

  /// Each task transforms many tiles. It then computes one panel of output channels at a time, and transforms that
  /// panel's filters as it goes.
  void run_by_filters(const void* x, const Finish& finish, void* y) const {
    const int64_t points = transforms_.points;
    const int64_t max_tiles = std::clamp(kL3CacheFloats / (points * in_.channels), kMinTiles, kMaxTiles);
    const TaskGrid grid = cut_into_tasks({tiling_.count(), max_tiles, /*unit=*/2, kTransformWork},
                                         {out_.channels, out_.channels, kPanelWidth, kTransformWork});

    const Points input_layout(points, grid.rows.longest(), in_.channels);
    const Points product_layout(points, grid.rows.longest(), kPanelWidth);
    const int64_t workers = worker_count();
    const Workspace input_memory(input_layout.floats(in_.channels), workers);
    const Workspace product_memory(product_layout.block_stride, workers);
    const Workspace filters(points * panel_size_, workers);
    const Workspace buffers(transposed_size(), workers);

    for_each_task(grid.count(), [&](int64_t task, int64_t worker) {
      const Range tiles = grid.rows_of(task);
      const Range channels = grid.columns_of(task);
      const Points inputs = input_layout.at(input_memory[worker]);
      const Points products = product_layout.at(product_memory[worker]);
      transforms_.inputs(x, in_, tiling_, tiles, {0, in_.channels}, inputs);

      for (int64_t first = channels.first; first < channels.end(); first += kPanelWidth) {
        const Range outs{first, std::min(kPanelWidth, channels.end() - first)};
        for (int64_t block = 0; block < in_blocks_; ++block) {
          transform_filters(block, first / kPanelWidth, buffers[worker], filters[worker], panel_size_);
          for (int64_t point = 0; point < points; ++point) {
            multiply_point(point, block, tiles.count, outs.count, inputs, filters[worker] + point * panel_size_,
                           products);
          }
        }
        transforms_.outputs(products, out_, tiling_, tiles, outs, finish, y);
      }
    });
  }

  /// Adds the terms of one block of input channels to the products at one point.
  void multiply_point(int64_t point, int64_t block, int64_t tiles, int64_t outs, const Points& inputs,
                      const float* filters, const Points& products) const {
    const Range ins = channel_block(block, in_.channels);
    multiply_block({tiles, round_up(outs, kLanes), ins.count}, {inputs.row(point, 0, ins.first), inputs.row_stride},
                   {filters, kPanelWidth, panel_size_},
                   Destination{products.row(point, 0, 0), products.row_stride}.for_depth_block(block, in_blocks_));
  }

  const WinogradTransforms& transforms_;
  MapShape in_, out_;
  Tiling tiling_;
  Matrix weights_;
  int64_t tap_stride_;
  int64_t in_blocks_;   // The number of blocks of input channels.
  int64_t panels_;      // The number of panels of output channels.
  int64_t panel_size_;  // The floats of one point's filters from one block to one panel.
};

void winograd_forward(const Convolution& conv, const void* x, const Finish& finish, void* y) {
  const Matrix weights = Matrix{conv.weights, 9 * conv.tap_stride}.transposed();
  WinogradPass(winograd_kind_of(conv).forward, conv.in, conv.out, conv.dilation, weights, conv.tap_stride)
      .run(x, finish, y);
}

void winograd_input_gradient(const Convolution& conv, const void* dy, void* dx) {
  const Matrix weights{conv.weights, 9 * conv.tap_stride};
  WinogradPass(winograd_kind_of(conv).input_gradient, conv.out, conv.in, conv.dilation, weights, conv.tap_stride)
      .run(dy, {}, dx);
}

}  // namespace

const ConvolutionMethod kWinograd{winograd_forward, winograd_input_gradient, winograd_weight_gradient};

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
