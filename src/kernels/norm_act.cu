// The CUDA kernels of `norm_act`: batch norm, an optional residual and an optional ReLU or SiLU on a channels-last
// activation. In training each direction takes two kernels, one for the sums of each channel and one for the elements.
// With constant statistics only the second runs.
#include <utility>

#include "kernels/column_sums.cuh"

namespace lockstep::kernels {
namespace {

__device__ float inverse_std(const NormNumbers& numbers, int c) {
  return rsqrtf(numbers.variance[c] + numbers.epsilon);
}

/// The normalisation of one channel.
struct Scaling {
  float mean, scale, shift;

  __device__ static Scaling of(const NormNumbers& numbers, int c) {
    return {numbers.mean[c], numbers.weight[c] * inverse_std(numbers, c), numbers.bias[c]};
  }

  __device__ float operator()(float x) const { return (x - mean) * scale + shift; }
};

/// Stores the batch's statistics of channel `c`, and updates the running ones. `offsets` holds the sum of the rows'
/// offsets from the pivot, and that of their squares.
__device__ void store_moments(const NormForward& arguments, int c, float rows, float pivot, const TwoSums& offsets) {
  const float shift = offsets.values[0] / rows;
  const float mean = pivot + shift;
  const float excess = offsets.values[1] - offsets.values[0] * shift;
  const float deviation = excess < 0 ? 0 : excess;

  const float running_mean = arguments.running_mean[c];
  const float running_variance = arguments.running_variance[c];
  const bool has_statistics = rows >= 2;  // With fewer rows the running statistics are used, and left as they are.
  arguments.numbers.mean[c] = has_statistics ? mean : running_mean;
  arguments.numbers.variance[c] = has_statistics ? deviation / rows : running_variance;
  if (!has_statistics) return;

  arguments.running_mean[c] = running_mean + arguments.momentum * (mean - running_mean);
  arguments.running_variance[c] = running_variance + arguments.momentum * (deviation / (rows - 1) - running_variance);
}

/// A value near a channel's mean: the mean of a few rows. Offsets from it can be squared and summed without the
/// cancellation that ruins E[x^2] - E[x]^2 when the mean is large.
template <class T>
__device__ float pivot_of(const Tiling& tiling, const void* x, int channel) {
  // Multiples of the golden ratio spread the rows over the images, and over the places within them.
  constexpr uint32_t kGolden = 0x9e3779b9;
  constexpr int kRows = 16;
  const uint64_t used = tiling.used();

  float sum = 0;
#pragma unroll
  for (uint32_t i = 1; i <= kRows; ++i) {
    const uint32_t fraction = i * kGolden;
    sum += static_cast<float>(static_cast<const T*>(x)[(used * fraction >> 32) * tiling.channels + channel]);
  }
  return sum / kRows;
}

/// The first forward kernel finds each channel's mean and variance.
template <class T, int kLanes>
__global__ void __launch_bounds__(kThreads, 2) norm_moments(Tiling tiling, NormForward arguments) {
  using In = Loaded<T, kLanes>;
  float pivots[kLanes], own_pivot = 0;
  tiling.find_constants(pivots, [&](int c) { return own_pivot = pivot_of<T>(tiling, arguments.x, c); });

  TwoSums thread_sums[kLanes] = {}, total;
  const auto load = [&](int row) { return In(arguments.x, tiling.index(row)); };
  tiling.each_row(load, [&](int, const In& x) {
    for (int k = 0; k < kLanes; ++k) {
      const float offset = x[k] - pivots[k];
      thread_sums[k].merge({offset, offset * offset});
    }
  });

  if (sum_columns(tiling, thread_sums, total) && tiling.own_channel() >= 0) {
    store_moments(arguments, tiling.own_channel(), static_cast<float>(tiling.used()), own_pivot, total);
  }
}

/// The second forward kernel writes the output, and the mask for the backward pass.
template <class T, int kLanes, bool kSilu>
__global__ void __launch_bounds__(kThreads, 2) norm_scale(Tiling tiling, NormForward arguments) {
  struct Inputs {
    Loaded<T, kLanes> x, residual;
  };
  const auto load = [&](int row) {
    return Inputs{{arguments.x, tiling.index(row)}, {kSilu ? nullptr : arguments.residual, tiling.index(row)}};
  };

  Scaling scaling[kLanes];
  tiling.find_constants(scaling, [&](int c) { return Scaling::of(arguments.numbers, c); });
  const bool relu = arguments.activation == Activation::kRelu;
  auto* y = static_cast<Pack<T, kLanes>*>(arguments.y);
  tiling.each_row(load, [&](int row, const Inputs& in) {
    Pack<float, kLanes> values;
    unsigned bits = 0;
    for (int k = 0; k < kLanes; ++k) {
      const float value = scaling[k](in.x[k]) + in.residual[k];
      bits |= (value > 0 || !relu ? 1U : 0U) << k;
      values.lane[k] = activated<kSilu>(value, relu);
    }

    if (!kSilu && arguments.dropout.key != nullptr) {
      const auto factors = dropout_factors<kLanes>(arguments.dropout, tiling.index(row));
      for (int k = 0; k < kLanes; ++k) {
        values.lane[k] *= factors.lane[k];
        if (factors.lane[k] == 0) bits &= ~(1U << k);
      }
    }

    y[tiling.index(row)] = converted<T>(values);
    if (!kSilu && arguments.mask != nullptr) arguments.mask[tiling.index_by_tile(row)] = bits;
  });

  tiling.clear_padding(y);
}

/// What both backward kernels load of one pack.
template <class T, int kLanes, bool kSilu>
struct GradientInputs {
  Loaded<T, kLanes> dy, second_dy, x;
  unsigned bits = ~0U;

  GradientInputs() = default;

  __device__ GradientInputs(const Tiling& tiling, const NormBackward& arguments, int row)
      : dy(arguments.dy, int64_t{row} * static_cast<int>(arguments.dy_stride / kLanes) + tiling.pack()),
        second_dy(kSilu ? nullptr : arguments.second_dy, tiling.index(row)),
        x(arguments.x, tiling.index(row)) {
    if (!kSilu && arguments.mask != nullptr) bits = arguments.mask[tiling.index_by_tile(row)];
  }

  /// Returns the gradient before the activation, which is the residual's too, and stores it if that is wanted. A ReLU
  /// and dropout left their mask in `bits`, and SiLU's derivative is computed again.
  template <class Column>
  __device__ Pack<float, kLanes> pass_back(const Column (&scaling)[kLanes], const NormBackward& arguments,
                                           int64_t index) const {
    Pack<float, kLanes> g;
    for (int k = 0; k < kLanes; ++k) {
      const float through_mask = (bits >> k & 1) != 0 ? (dy[k] + second_dy[k]) * arguments.kept_scale : 0.0F;
      g.lane[k] = kSilu ? dy[k] * silu_derivative(scaling[k](x[k])) : through_mask;
    }

    if (!kSilu && arguments.dresidual != nullptr) {
      static_cast<Pack<T, kLanes>*>(arguments.dresidual)[index] = converted<T>(g);
    }
    return g;
  }
};

/// The first backward kernel sums g and g * (x - mean), where g is the gradient before the activation. These give the
/// gradients of the bias and of the weight.
template <class T, int kLanes, bool kSilu>
__global__ void __launch_bounds__(kThreads, 2) norm_sums(Tiling tiling, NormBackward arguments) {
  using Inputs = GradientInputs<T, kLanes, kSilu>;
  Scaling scaling[kLanes];
  tiling.find_constants(scaling, [&](int c) { return Scaling::of(arguments.numbers, c); });
  const int c = tiling.own_channel();
  const float own_inverse_std = inverse_std(arguments.numbers, c < 0 ? 0 : c);

  TwoSums thread_sums[kLanes] = {}, total;
  const auto load = [&](int row) { return Inputs(tiling, arguments, row); };
  tiling.each_row(load, [&](int row, const Inputs& in) {
    const Pack<float, kLanes> g = in.pass_back(scaling, arguments, tiling.index(row));
    for (int k = 0; k < kLanes; ++k) thread_sums[k].merge({g.lane[k], g.lane[k] * (in.x[k] - scaling[k].mean)});
  });

  if (!sum_columns(tiling, thread_sums, total) || c < 0) return;
  arguments.sums[c] = total.values[0];
  arguments.sums[tiling.channels + c] = total.values[1] * own_inverse_std;
}

/// The slope and the offset carry the gradient through the batch's variance and mean. With constant statistics they are
/// 0.
struct Slopes : Scaling {
  float slope, offset;

  __device__ static Slopes of(const NormBackward& arguments, const Tiling& tiling, int c) {
    const Scaling scaling = Scaling::of(arguments.numbers, c);
    if (arguments.sums == nullptr) return {scaling, 0, 0};

    const float dbias = arguments.sums[c];
    const float dweight = arguments.sums[tiling.channels + c];
    const float fraction = tiling.used() >= 2 ? -scaling.scale / static_cast<float>(tiling.used()) : 0;
    return {scaling, fraction * inverse_std(arguments.numbers, c) * dweight, fraction * dbias};
  }
};

/// The second backward kernel writes the gradient of x.
template <class T, int kLanes, bool kSilu>
__global__ void __launch_bounds__(kThreads, 2) norm_gradient(Tiling tiling, NormBackward arguments) {
  using Inputs = GradientInputs<T, kLanes, kSilu>;
  Slopes scaling[kLanes];
  tiling.find_constants(scaling, [&](int c) { return Slopes::of(arguments, tiling, c); });

  auto* dx = static_cast<Pack<T, kLanes>*>(arguments.dx);
  const auto load = [&](int row) { return Inputs(tiling, arguments, row); };
  tiling.each_row(load, [&](int row, const Inputs& in) {
    Pack<float, kLanes> g = in.pass_back(scaling, arguments, tiling.index(row));
    for (int k = 0; k < kLanes; ++k) {
      g.lane[k] = scaling[k].scale * g.lane[k] + scaling[k].slope * (in.x[k] - scaling[k].mean) + scaling[k].offset;
    }
    dx[tiling.index(row)] = converted<T>(g);
  });

  tiling.clear_padding(dx);
}

template <class T, int kLanes, bool kSilu>
void run_norm(const ColumnShape& shape, const NormForward& arguments, void* stream) {
  const Tiling summing(shape, kLanes, Sweep::kSums);
  const Tiling mapping(shape, kLanes, Sweep::kMaps);
  if (arguments.running_mean != nullptr) {
    launch<norm_moments<T, kLanes>>(summing.grid(), kThreads, stream, summing, arguments);
  }
  launch<norm_scale<T, kLanes, kSilu>>(mapping.grid(), kThreads, stream, mapping, arguments);
}

template <class T, int kLanes, bool kSilu>
void run_norm(const ColumnShape& shape, NormBackward arguments, void* stream) {
  const Tiling summing(shape, kLanes, Sweep::kSums);
  const Tiling mapping(shape, kLanes, Sweep::kMaps);
  if (arguments.sums != nullptr) {
    launch<norm_sums<T, kLanes, kSilu>>(summing.grid(), kThreads, stream, summing, arguments);

    // The residual's gradient is all that the second kernel needs of the two gradients and the mask.
    if (arguments.dresidual != nullptr) {
      arguments.dy = std::exchange(arguments.dresidual, nullptr);
      arguments.dy_stride = shape.channels;
      arguments.second_dy = arguments.mask = nullptr;
      arguments.kept_scale = 1;
    }
  }
  launch<norm_gradient<T, kLanes, kSilu>>(mapping.grid(), kThreads, stream, mapping, arguments);
}

template <class Arguments>
void dispatch_norm(const ColumnShape& shape, const Arguments& arguments, bool silu, void* stream) {
  with_packs(shape.element, shape.channels, [&]<class T, int kLanes> {
    if (silu) return run_norm<T, kLanes, /*kSilu=*/true>(shape, arguments, stream);
    run_norm<T, kLanes, /*kSilu=*/false>(shape, arguments, stream);
  });
}

}  // namespace

void norm_act_forward(const ColumnShape& shape, const NormForward& arguments, void* stream) {
  dispatch_norm(shape, arguments, arguments.activation == Activation::kSilu, stream);
}

void norm_act_backward(const ColumnShape& shape, const NormBackward& arguments, void* stream) {
  dispatch_norm(shape, arguments, arguments.silu, stream);
}

}  // namespace lockstep::kernels
