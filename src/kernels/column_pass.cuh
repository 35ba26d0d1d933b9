// The CUDA kernel that several fused layers share: one pass over a channels-last activation [images, rows, channels]
// that maps each element and may sum down the columns. A row is a pixel, and a column is one channel of one image.
//
// A layer supplies a `Step` with these two members:
//   column(image, channel)      returns the constants of a column, which a thread keeps in registers.
//   terms(column, a, b, index)  returns an element's output and what it adds to the column's two sums.
// A step may also have these:
//   keep(image, channel, sums)  stores the sums of a column.
//   finish_image(image)         is run by one whole block, once all sums of the image have been stored.
//   finish_channel(channel)     is run by one thread per channel, to add up what an earlier launch stored.
#pragma once

#include "kernels/column_sums.cuh"

namespace lockstep::kernels {

/// What a step makes of one element.
struct ColumnTerms {
  float out;
  TwoSums sums;
};

template <class Step>
concept SumsColumns = requires(Step step) { step.keep(0, 0, TwoSums{}); };

/// Adds up the threads' sums and hands them to the step.
template <class Step, int kLanes>
__device__ void finish_sums(const Tiling& tiling, const Step& step, const TwoSums (&thread_sums)[kLanes]) {
  TwoSums total;
  if (!sum_columns(tiling, thread_sums, total)) return;
  if (tiling.own_channel() >= 0) step.keep(tiling.image(), tiling.own_channel(), total);

  if constexpr (requires { step.finish_image(0); }) {
    if (is_last_to_arrive(&scratch_for(tiling).tiles_done[tiling.image()], tiling.tiles))
      step.finish_image(tiling.image());
  }
}

template <class Step, class T, int kLanes>
__global__ void __launch_bounds__(kThreads, 2) down_columns(Tiling tiling, ColumnMaps maps, Step step) {
  decltype(step.column(0, 0)) columns[kLanes];
  tiling.find_constants(columns, [&](int channel) { return step.column(tiling.image(), channel); });

  struct Inputs {
    Loaded<T, kLanes> a, b;
  };
  const auto load = [&](int row) { return Inputs{{maps.a, tiling.index(row)}, {maps.b, tiling.index(row)}}; };

  TwoSums thread_sums[kLanes] = {};
  tiling.each_row(load, [&](int row, const Inputs& in) {
    const uint64_t i = tiling.index(row);
    Pack<T, kLanes> out;
    for (int k = 0; k < kLanes; ++k) {
      const ColumnTerms terms = step.terms(columns[k], in.a[k], in.b[k], i * kLanes + k);
      out.lane[k] = terms.out;
      thread_sums[k].merge(terms.sums);
    }

    if (maps.out != nullptr) static_cast<Pack<T, kLanes>*>(maps.out)[i] = out;
  });

  if constexpr (requires { step.finish_channel(0); }) {
    if (tiling.image() == 0 && tiling.part() == 0 && tiling.own_channel() >= 0) {
      step.finish_channel(tiling.own_channel());
    }
  }

  if constexpr (SumsColumns<Step>) finish_sums(tiling, step, thread_sums);
}

template <class T, int kLanes, class Step>
void pass_columns_of(const ColumnShape& shape, const ColumnMaps& maps, const Step& step, void* stream) {
  const Tiling tiling(shape, kLanes, SumsColumns<Step> ? Sweep::kSums : Sweep::kMaps);
  launch<down_columns<Step, T, kLanes>>(tiling.grid(), kThreads, stream, tiling, maps, step);
}

/// Launches one pass of `step`, with the widest loads that the channel count allows.
template <class Step>
void pass_columns(const ColumnShape& shape, const ColumnMaps& maps, const Step& step, void* stream) {
  with_packs(shape.element, shape.channels,
             [&]<class T, int kLanes> { pass_columns_of<T, kLanes>(shape, maps, step, stream); });
}

/// A table of a few kinds of number for each column of each image, as [images, kinds, channels].
struct ColumnTable {
  float* data;
  int kinds, channels;

  __device__ float& at(int64_t image, int kind, int channel) const {
    return data[(image * kinds + kind) * channels + channel];
  }

  /// Reads past the L1 cache. `finish_image` needs this, because other blocks of the same launch wrote the numbers.
  __device__ float load_fresh(int64_t image, int kind, int channel) const { return __ldcg(&at(image, kind, channel)); }

  __device__ void keep(int64_t image, int channel, const TwoSums& sums) const {
    for (int kind = 0; kind < TwoSums::kCount; ++kind) at(image, kind, channel) = sums.values[kind];
  }
};

/// The backward pass of a layer with a weight and a bias for each channel. Its first launch keeps sums for each image
/// in `table`, and its second adds them up.
struct ChannelGradients {
  ColumnTable table;
  int64_t images;
  float *dweight, *dbias;

  ChannelGradients(const ColumnShape& shape, const ColumnGradients& out)
      : table{out.scratch, ColumnGradients::kKinds, shape.channels},
        images(shape.images),
        dweight(out.dweight),
        dbias(out.dbias) {}

  /// Sums two kinds of number over the images to give a channel's gradients. Each image's term of the weight's gradient
  /// is multiplied by `factor(image)`.
  template <class Factor>
  __device__ void add_up(int channel, int weight_kind, int bias_kind, const Factor& factor) const {
    float weight = 0, bias = 0;
#pragma unroll 8
    for (int64_t image = 0; image < images; ++image) {
      weight += table.at(image, weight_kind, channel) * factor(image);
      bias += table.at(image, bias_kind, channel);
    }

    dweight[channel] = weight;
    dbias[channel] = bias;
  }
};

}  // namespace lockstep::kernels
