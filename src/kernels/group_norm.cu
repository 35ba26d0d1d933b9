// The CUDA kernels of `group_norm_act`, written as steps for column_pass.cuh. Each direction takes two passes. The
// first sums each channel, and its last block of an image joins the channels into groups. The second writes the
// elements.
#include "kernels/column_pass.cuh"

namespace lockstep::kernels {
namespace {

/// The kinds of number in the forward and the backward table. The statistics overwrite the sums that they are made
/// from.
enum GroupStatistics : uint8_t { kGroupMean, kGroupInverseStd };
enum GroupGradients : uint8_t { kGradientSum, kCentredGradientSum, kGroupSlope, kGroupOffset };

/// The channels of one group, which the lanes of a warp divide among them.
struct ChannelGroup {
  int first, count;

  template <class Visit>
  __device__ void each(const Visit& visit) const {
    for (int c = first + threadIdx.x % kWarp; c < first + count; c += kWarp) visit(c);
  }

  template <class Value>
  __device__ float mean(const Value& value) const {
    float sum = 0;
    each([&](int c) { sum += value(c); });
    return warp_sum(sum) / static_cast<float>(count);
  }
};

/// What the four steps below share.
struct GroupStep {
  struct Column {
    float mean, scale, shift;
  };

  GroupNorm layer;
  int channels;
  int64_t rows;

  __device__ ColumnTable statistics() const { return {layer.statistics, 2, channels}; }
  __device__ float inverse_std(int64_t image, int c) const { return statistics().at(image, kGroupInverseStd, c); }

  __device__ Column norm_of(int64_t image, int c) const {
    return {statistics().at(image, kGroupMean, c), inverse_std(image, c) * layer.weight[c], layer.bias[c]};
  }

  __device__ static float normalised(const Column& column, float x) {
    return (x - column.mean) * column.scale + column.shift;
  }

  __device__ float through_relu(const Column& column, float x, float dy) const {
    return !layer.relu || normalised(column, x) > 0 ? dy : 0;
  }

  /// Calls `visit` for each group, with one warp per group. All threads of the block must call it.
  template <class Visit>
  __device__ void each_group(const Visit& visit) const {
    const int count = channels / layer.groups;
    for (int group = threadIdx.x / kWarp; group < layer.groups; group += kThreads / kWarp) {
      visit(ChannelGroup{group * count, count});
    }
  }
};

/// The first forward pass finds each group's mean and variance. It sums the offsets from each channel's middle row, so
/// that a large mean does not cost the variance its digits.
struct GroupMoments : GroupStep {
  AnyFloats x;

  __device__ float column(int64_t image, int c) const { return load_one(x, (image * rows + rows / 2) * channels + c); }

  __device__ static ColumnTerms terms(float pivot, float value, float, int64_t) {
    return {0, {value - pivot, (value - pivot) * (value - pivot)}};
  }

  __device__ void keep(int64_t image, int c, const TwoSums& sums) const { statistics().keep(image, c, sums); }

  __device__ void finish_image(int64_t image) const {
    const auto moment = [&](int order, int c) { return statistics().load_fresh(image, order - 1, c) / rows; };
    each_group([&](const ChannelGroup& group) {
      const float mean = group.mean([&](int c) { return column(image, c) + moment(1, c); });
      const float variance = group.mean([&](int c) {
        const float offset = moment(1, c);
        const float from_mean = column(image, c) + offset - mean;
        return fmaxf(moment(2, c) - offset * offset, 0) + from_mean * from_mean;
      });

      group.each([&](int c) {
        statistics().at(image, kGroupMean, c) = mean;
        statistics().at(image, kGroupInverseStd, c) = 1 / sqrtf(variance + layer.epsilon);
      });
    });
  }
};

/// The second forward pass writes the output.
struct GroupScale : GroupStep {
  __device__ Column column(int64_t image, int c) const { return norm_of(image, c); }

  __device__ ColumnTerms terms(const Column& column, float x, float, int64_t) const {
    return {activated</*kSilu=*/false>(normalised(column, x), layer.relu), {}};
  }
};

/// The first backward pass sums g and g * (x - mean), where g is the gradient before the ReLU. From these it finds the
/// slope and the offset of each group, which carry the gradient through the variance and the mean.
struct GroupSums : GroupStep {
  ColumnTable table;

  __device__ Column column(int64_t image, int c) const { return norm_of(image, c); }

  __device__ ColumnTerms terms(const Column& column, float x, float dy, int64_t) const {
    const float g = through_relu(column, x, dy);
    return {0, {g, g * (x - column.mean)}};
  }

  __device__ void keep(int64_t image, int c, const TwoSums& sums) const { table.keep(image, c, sums); }

  __device__ void finish_image(int64_t image) const {
    each_group([&](const ChannelGroup& group) {
      const float inv_std = inverse_std(image, group.first);
      const float factor = -inv_std / rows;
      const auto weighted = [&](int kind) {
        return group.mean([&](int c) { return table.load_fresh(image, kind, c) * layer.weight[c]; });
      };
      const float slope = weighted(kCentredGradientSum) * factor * inv_std * inv_std;
      const float offset = weighted(kGradientSum) * factor;

      group.each([&](int c) {
        table.at(image, kGroupSlope, c) = slope;
        table.at(image, kGroupOffset, c) = offset;
      });
    });
  }
};

/// The second backward pass writes the gradient of x, and adds up those of the weight and the bias over the images.
struct GroupGradient : GroupStep {
  struct GradientColumn {
    Column norm;
    float slope, offset;
  };

  ChannelGradients gradients;

  __device__ GradientColumn column(int64_t image, int c) const {
    return {norm_of(image, c), gradients.table.at(image, kGroupSlope, c), gradients.table.at(image, kGroupOffset, c)};
  }

  __device__ ColumnTerms terms(const GradientColumn& column, float x, float dy, int64_t) const {
    return {
        through_relu(column.norm, x, dy) * column.norm.scale + (x - column.norm.mean) * column.slope + column.offset,
        {}};
  }

  __device__ void finish_channel(int c) const {
    gradients.add_up(c, kCentredGradientSum, kGradientSum, [&](int64_t image) { return inverse_std(image, c); });
  }
};

}  // namespace

void group_norm_forward(const ColumnShape& shape, const ColumnMaps& maps, const GroupNorm& layer, void* stream) {
  const GroupStep step{layer, shape.channels, shape.rows};
  const AnyFloats x{const_cast<void*>(maps.a), shape.element};
  pass_columns(shape, {.a = maps.a, .b = nullptr, .out = nullptr}, GroupMoments{step, x}, stream);
  pass_columns(shape, maps, GroupScale{step}, stream);
}

void group_norm_backward(const ColumnShape& shape, const ColumnMaps& maps, const GroupNorm& layer,
                         const ColumnGradients& out, void* stream) {
  const GroupStep step{layer, shape.channels, shape.rows};
  const ChannelGradients gradients(shape, out);
  pass_columns(shape, {.a = maps.a, .b = maps.b, .out = nullptr}, GroupSums{step, gradients.table}, stream);
  pass_columns(shape, maps, GroupGradient{step, gradients}, stream);
}

}  // namespace lockstep::kernels
