// One pass over a channels-last activation that maps each element, and may sum down the columns.
//
// A `Step` says what is done. It has `column(image, channel)`, which gives what a thread keeps of a column, and
// `terms(column, a, b, place)`. It may also have these:
//   keep(image, channel, sums)  takes the sums of a column.
//   finish_image(image)         is run by one whole block, once all sums of the image have been kept.
//   finish_channel(channel)     is run by one thread for each channel, to add up what an earlier launch kept.
#pragma once

#include "kernels/column_sums.cuh"

namespace lockstep::kernels {

struct ColumnTerms {
  float out;
  TwoSums sums;
};

template <class Step>
concept SumsColumns = requires(Step step) { step.keep(0, 0, TwoSums{}); };

template <class Step, int kLanes>
__device__ void finish_sums(const Tiling& tiling, const Step& step, const TwoSums (&mine)[kLanes]) {
  TwoSums total;
  if (!sum_columns(tiling, mine, total)) return;
  if (tiling.own_channel() >= 0) step.keep(tiling.image(), tiling.own_channel(), total);
  if constexpr (requires { step.finish_image(0); }) {
    if (arrives_last(&block_scratch.tiles_done[tiling.image()], tiling.tiles)) step.finish_image(tiling.image());
  }
}

template <class Step, class T, int kLanes>
__global__ void __launch_bounds__(kThreads) down_columns(Tiling tiling, ColumnMaps maps, Step step) {
  using Packs = Pack<T, kLanes>;
  decltype(step.column(0, 0)) columns[kLanes] = {};
  for (int k = 0; k < kLanes && tiling.active(); ++k) columns[k] = step.column(tiling.image(), tiling.channel(k));

  TwoSums mine[kLanes] = {};
#pragma unroll 2
  for (int64_t i = tiling.begin(), end = tiling.end(); i < end; i += tiling.stride()) {
    const Packs a = static_cast<const Packs*>(maps.a)[i];
    const Packs b = maps.b != nullptr ? static_cast<const Packs*>(maps.b)[i] : Packs{};
    Packs out;
    for (int k = 0; k < kLanes; ++k) {
      const ColumnTerms terms = step.terms(columns[k], a.lane[k], b.lane[k], i * kLanes + k);
      out.lane[k] = terms.out;
      mine[k].merge(terms.sums);
    }
    if (maps.out != nullptr) static_cast<Packs*>(maps.out)[i] = out;
  }

  if constexpr (requires { step.finish_channel(0); }) {
    if (tiling.image() == 0 && tiling.part() == 0 && tiling.own_channel() >= 0)
      step.finish_channel(tiling.own_channel());
  }
  if constexpr (SumsColumns<Step>) finish_sums(tiling, step, mine);
}

template <class T, int kLanes, class Step>
void pass_columns_of(const ColumnShape& shape, const ColumnMaps& maps, const Step& step, void* stream) {
  const Tiling tiling(shape, kLanes, SumsColumns<Step> ? kSummingBlocks : kStreamingBlocks);
  launch<down_columns<Step, T, kLanes>>(tiling.grid(), kThreads, stream, tiling, maps, step);
}

template <class Step>
void pass_columns(const ColumnShape& shape, const ColumnMaps& maps, const Step& step, void* stream) {
  with_packs(shape.element, shape.channels,
             [&]<class T, int kLanes> { pass_columns_of<T, kLanes>(shape, maps, step, stream); });
}

/// Numbers for each column of each image, as [images, kinds, channels].
struct ColumnTable {
  float* data;
  int kinds, channels;

  __device__ float& at(int64_t image, int kind, int channel) const {
    return data[(image * kinds + kind) * channels + channel];
  }

  /// For `finish_image`, since other blocks of the same launch have written them.
  __device__ float fresh(int64_t image, int kind, int channel) const { return __ldcg(&at(image, kind, channel)); }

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

  /// `of_weight` and `of_bias` are kinds in the table. The first counts `factor(image)` times.
  template <class Factor>
  __device__ void add_up(int channel, int of_weight, int of_bias, const Factor& factor) const {
    float weight = 0, bias = 0;
    for (int64_t image = 0; image < images; ++image) {
      weight += table.at(image, of_weight, channel) * factor(image);
      bias += table.at(image, of_bias, channel);
    }
    dweight[channel] = weight;
    dbias[channel] = bias;
  }
};

}  // namespace lockstep::kernels
