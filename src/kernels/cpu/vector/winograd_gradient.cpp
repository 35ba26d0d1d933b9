// The gradient of the weights by Winograd's method. At each point it is the product (output gradients)^T inputs, which
// sums over all tiles. A task sums a stretch of the tiles for some of the filters, and the stretches are then added in
// their order.
#include "kernels/cpu/vector/block_product.h"
#include "kernels/cpu/vector/winograd_transforms.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// A task's transformed inputs and output gradients, and their products for one block of input and of output channels.
struct GradientPoints {
  Points inputs, gradients, sums;
};

class WinogradWeightGradient {
 public:
  WinogradWeightGradient(const Convolution& conv, const void* x, const void* dy)
      : conv_(conv),
        kind_(winograd_kind_of(conv)),
        tiling_(conv.out, kind_.forward.side, conv.dilation),
        points_(kind_.forward.points),
        chunk_tiles_(is_narrow(conv.in.channels, conv.out.channels) ? 64 : 128),
        x_(x),
        dy_(dy) {}

  void run(float* dweights) const {
    constexpr int64_t kMaxPartialFloats = 1 << 21;
    constexpr int64_t kMinStretch = 128;
    constexpr int64_t kMaxChannels = 512;
    const int64_t floats = conv_.out.channels * 9 * conv_.in.channels;

    const Blocks stretches = cut_sum_into_stretches(tiling_.count(), kMinStretch, kMaxPartialFloats / floats);
    const bool has_partial_sums = stretches.count() > 1;
    const Workspace partial_results(has_partial_sums ? floats : 0, stretches.count());

    const TaskGrid grid =
        cut_into_tasks({conv_.out.channels, kMaxChannels, kCacheLine, kTransformWork},
                       {conv_.in.channels, kMaxChannels, kCacheLine, kTransformWork}, stretches.count());
    const int64_t max_outs = grid.rows.longest();
    const int64_t max_ins = grid.columns.longest();
    const GradientPoints layout{
        {points_, chunk_tiles_, max_ins}, {points_, chunk_tiles_, max_outs}, {points_, kChannelBlock, max_ins}};
    const Workspace inputs(layout.inputs.floats(max_ins), worker_count());
    const Workspace gradients(layout.gradients.floats(max_outs), worker_count());
    const Workspace sums(layout.sums.block_stride, worker_count());

    for_each_task(stretches.count() * grid.count(), [&](int64_t task, int64_t worker) {
      const int64_t stretch = task / grid.count();
      const GradientPoints task_points{layout.inputs.at(inputs[worker]), layout.gradients.at(gradients[worker]),
                                       layout.sums.at(sums[worker])};
      sum_stretch(stretches[stretch], grid.rows_of(task), grid.columns_of(task), task_points,
                  has_partial_sums ? partial_results[stretch] : dweights);
    });

    if (has_partial_sums) add_parts(partial_results, stretches.count(), floats, dweights);
  }

 private:
  /// Whether the layer has so few channels that all points of a chunk of tiles fit the L2 cache.
  static bool is_narrow(int64_t ins, int64_t outs) { return ins + outs <= kChannelBlock; }

  /// Sums the gradient of the filters between `ins` and `outs` over a stretch of the tiles, one chunk at a time.
  void sum_stretch(Range stretch, Range outs, Range ins, const GradientPoints& points, float* dweights) const {
    const int64_t tap_stride = conv_.in.channels;
    const Blocks chunks(stretch.count, chunk_tiles_);
    for (int64_t chunk = 0; chunk < chunks.count(); ++chunk) {
      const Range tiles{stretch.first + chunks[chunk].first, chunks[chunk].count};
      kind_.forward.inputs(x_, conv_.in, tiling_, tiles, ins, points.inputs);
      kind_.weight_gradient.output_gradients(dy_, conv_.out, tiling_, tiles, outs, points.gradients);

      for (int64_t in = 0; in < ins.count; in += kChannelBlock) {
        for (int64_t out = 0; out < outs.count; out += kChannelBlock) {
          const ProductShape shape{std::min(kChannelBlock, outs.count - out), std::min(kChannelBlock, ins.count - in),
                                   tiles.count};
          multiply_over_tiles(shape, out, in, points);
          float* const corner = dweights + (outs.first + out) * 9 * tap_stride + ins.first + in;
          kind_.weight_gradient.filter_gradients(points.sums, shape.rows, shape.columns, /*add=*/chunk > 0, tap_stride,
                                                 corner);
        }
      }
    }
  }

  /// Computes the product at each point, for the blocks of channels that start at `out` and at `in`.
  void multiply_over_tiles(ProductShape shape, int64_t out, int64_t in, const GradientPoints& points) const {
    const auto& [inputs, gradients, sums] = points;
    shape.columns = round_up(shape.columns, kLanes);
    for (int64_t point = 0; point < points_; ++point) {
      Lookahead next(shape);
      if (!is_narrow(shape.columns, shape.rows)) {
        next.add({inputs.row(point + 1, 0, in), inputs.row_stride}, shape.depth, shape.columns);
        next.add({gradients.row(point + 1, 0, out), gradients.row_stride}, shape.depth, shape.rows);
      }
      multiply_block(shape, {gradients.row(point, 0, out), 1, gradients.row_stride},
                     {inputs.row(point, 0, in), inputs.row_stride, kPanelWidth},
                     {sums.row(point, 0, 0), sums.row_stride}, &next);
    }
  }

  const Convolution& conv_;
  const WinogradKind& kind_;
  Tiling tiling_;
  int64_t points_;
  int64_t chunk_tiles_;  // The number of tiles that are transformed at a time.
  const void *x_, *dy_;
};

}  // namespace

void winograd_weight_gradient(const Convolution& conv, const void* x, const void* dy, float* dweights) {
  WinogradWeightGradient(conv, x, dy).run(dweights);
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
