// The CUDA kernels of `norm_act`: batch norm, an optional residual and an optional ReLU or SiLU on a channels-last
// activation. In training each direction takes two kernels, one for the sums of each channel and one for the elements.
// With constant statistics only the second runs.
#include "kernels/column_sums.cuh"

namespace lockstep::kernels {
namespace {

/// The count, mean and summed squared deviation of some values. They merge without the cancellation that ruins
/// E[x^2] - E[x]^2 when the mean is large (Chan, Golub and LeVeque, 1983).
struct Moments {
  static constexpr int kCount = 3;

  float values[kCount];

  __device__ float count() const { return values[0]; }
  __device__ float mean() const { return values[1]; }
  __device__ float deviation() const { return values[2]; }

  __device__ void merge(const Moments& other) {
    if (other.count() == 0) return;

    const float fraction = other.count() / (count() + other.count());
    const float delta = other.mean() - mean();
    *this = {count() + other.count(), mean() + delta * fraction,
             deviation() + other.deviation() + delta * delta * count() * fraction};
  }
};

__device__ float inverse_std(const NormNumbers& numbers, int c) {
  return 1 / sqrtf(numbers.variance[c] + numbers.epsilon);
}

/// The normalisation of this thread's channels, held in registers.
template <int kLanes>
struct Scaling {
  float mean[kLanes] = {}, scale[kLanes] = {}, shift[kLanes] = {};

  __device__ Scaling(const Tiling& tiling, const NormNumbers& numbers) {
    for (int k = 0; k < kLanes && tiling.active(); ++k) {
      const int c = tiling.channel(k);
      mean[k] = numbers.mean[c];
      scale[k] = numbers.weight[c] * inverse_std(numbers, c);
      shift[k] = numbers.bias[c];
    }
  }

  __device__ float operator()(float x, int k) const { return (x - mean[k]) * scale[k] + shift[k]; }

  /// Returns the gradient before the activation. A ReLU and dropout left their mask in `bits`, and SiLU's derivative is
  /// computed again.
  template <bool kSilu>
  __device__ float passed(float gradient, float x, unsigned bits, float kept_scale, int k) const {
    if (kSilu) return gradient * silu_derivative((*this)(x, k));
    return (bits >> k & 1) != 0 ? gradient * kept_scale : 0.0F;
  }
};

/// Stores the batch's statistics of channel `c`, and updates the running ones.
__device__ void store_moments(const NormForward& arguments, int c, const Moments& total) {
  const float rows = total.count();
  const float deviation = total.deviation() < 0 ? 0 : total.deviation();
  const bool has_statistics = rows >= 2;  // With fewer rows the running statistics are used, and left as they are.
  arguments.numbers.mean[c] = has_statistics ? total.mean() : arguments.running_mean[c];
  arguments.numbers.variance[c] = has_statistics ? deviation / rows : arguments.running_variance[c];
  if (!has_statistics) return;

  arguments.running_mean[c] += arguments.momentum * (total.mean() - arguments.running_mean[c]);
  arguments.running_variance[c] += arguments.momentum * (deviation / (rows - 1) - arguments.running_variance[c]);
}

/// The first forward kernel finds each channel's mean and variance.
template <class T, int kLanes>
__global__ void __launch_bounds__(kThreads)
    norm_moments(Tiling tiling, const Pack<T, kLanes>* __restrict__ x, NormForward arguments) {
  // Values are summed as offsets from the thread's first value, which is near enough to the mean for so few of them.
  float count = 0, pivot[kLanes] = {}, sum[kLanes] = {}, squares[kLanes] = {};
  if (tiling.begin() < tiling.end()) {
    const Pack<T, kLanes> first = x[tiling.begin()];
    for (int k = 0; k < kLanes; ++k) pivot[k] = first.lane[k];
  }
#pragma unroll 4
  for (int64_t i = tiling.begin(), end = tiling.end(); i < end; i += tiling.stride()) {
    const Pack<T, kLanes> in = x[i];
    count += 1;
    for (int k = 0; k < kLanes; ++k) {
      const float offset = static_cast<float>(in.lane[k]) - pivot[k];
      sum[k] += offset;
      squares[k] += offset * offset;
    }
  }

  Moments thread_sums[kLanes], total;
  for (int k = 0; k < kLanes; ++k) {
    const float shift = sum[k] / fmaxf(count, 1);
    thread_sums[k] = {count, pivot[k] + shift, squares[k] - sum[k] * shift};
  }
  if (sum_columns(tiling, thread_sums, total) && tiling.own_channel() >= 0) {
    store_moments(arguments, tiling.own_channel(), total);
  }
}

/// The second forward kernel writes the output, and the mask for the backward pass.
template <class T, int kLanes, bool kSilu>
__global__ void __launch_bounds__(kThreads)
    norm_scale(Tiling tiling, const Pack<T, kLanes>* __restrict__ x, const Pack<T, kLanes>* __restrict__ residual,
               NormNumbers numbers, bool relu, DropoutMask dropout, Pack<T, kLanes>* __restrict__ y,
               uint8_t* __restrict__ mask) {
  if (!tiling.active()) return;

  const Scaling<kLanes> scaling(tiling, numbers);
  const Activation relu_or_none = relu ? Activation::kRelu : Activation::kNone;
#pragma unroll 4
  for (int64_t i = tiling.begin(), end = tiling.end(); i < end; i += tiling.stride()) {
    const Pack<T, kLanes> in = x[i];
    const Pack<T, kLanes> skip = residual != nullptr ? residual[i] : Pack<T, kLanes>{};
    Pack<T, kLanes> out;
    unsigned bits = 0;
    for (int k = 0; k < kLanes; ++k) {
      const float value = scaling(in.lane[k], k) + static_cast<float>(skip.lane[k]);
      const float factor = kSilu ? 1 : dropout_factor(dropout, i * kLanes + k);
      bits |= (factor > 0 && (value > 0 || !relu) ? 1U : 0U) << k;
      out.lane[k] = activated(value, kSilu ? Activation::kSilu : relu_or_none) * factor;
    }

    y[i] = out;
    if (mask != nullptr) mask[i] = bits;
  }

  tiling.clear_padding(y);
}

/// The first backward kernel sums g and g * (x - mean), where g is the gradient before the activation. These give the
/// gradients of the bias and of the weight.
template <class T, int kLanes, bool kSilu>
__global__ void __launch_bounds__(kThreads)
    norm_sums(Tiling tiling, const Pack<T, kLanes>* __restrict__ dy, int64_t dy_packs,
              const Pack<T, kLanes>* __restrict__ x, const uint8_t* __restrict__ mask, float kept_scale,
              NormNumbers numbers, float* sums) {
  const Scaling<kLanes> scaling(tiling, numbers);
  TwoSums thread_sums[kLanes] = {}, total;

  int64_t j = tiling.begin(dy_packs);
#pragma unroll 4
  for (int64_t i = tiling.begin(), end = tiling.end(); i < end; i += tiling.stride(), j += tiling.stride(dy_packs)) {
    const Pack<T, kLanes> gradient = dy[j];
    const Pack<T, kLanes> in = x[i];
    const unsigned bits = mask != nullptr ? mask[i] : ~0U;
    for (int k = 0; k < kLanes; ++k) {
      const float g = scaling.template passed<kSilu>(gradient.lane[k], in.lane[k], bits, kept_scale, k);
      thread_sums[k].merge({g, g * (static_cast<float>(in.lane[k]) - scaling.mean[k])});
    }
  }

  const int c = tiling.own_channel();
  if (!sum_columns(tiling, thread_sums, total) || c < 0) return;
  sums[c] = total.values[0];
  sums[tiling.channels + c] = total.values[1] * inverse_std(numbers, c);
}

/// The second backward kernel writes the gradients of x and of the residual.
template <class T, int kLanes, bool kSilu>
__global__ void __launch_bounds__(kThreads)
    norm_gradient(Tiling tiling, const Pack<T, kLanes>* __restrict__ dy, int64_t dy_packs,
                  const Pack<T, kLanes>* __restrict__ x, const uint8_t* __restrict__ mask, float kept_scale,
                  NormNumbers numbers, const float* __restrict__ sums, Pack<T, kLanes>* __restrict__ dx,
                  Pack<T, kLanes>* __restrict__ dresidual) {
  if (!tiling.active()) return;
  const Scaling<kLanes> scaling(tiling, numbers);

  // The slope and the offset carry the gradient through the batch's variance and mean. With constant statistics they
  // are 0.
  float slope[kLanes] = {}, offset[kLanes] = {};
  for (int k = 0; k < kLanes && sums != nullptr && tiling.used() >= 2; ++k) {
    const int c = tiling.channel(k);
    const float fraction = -scaling.scale[k] / static_cast<float>(tiling.used());
    slope[k] = fraction * inverse_std(numbers, c) * sums[tiling.channels + c];
    offset[k] = fraction * sums[c];
  }

  int64_t j = tiling.begin(dy_packs);
#pragma unroll 4
  for (int64_t i = tiling.begin(), end = tiling.end(); i < end; i += tiling.stride(), j += tiling.stride(dy_packs)) {
    const Pack<T, kLanes> gradient = dy[j];
    const Pack<T, kLanes> in = x != nullptr ? x[i] : Pack<T, kLanes>{};
    const unsigned bits = mask != nullptr ? mask[i] : ~0U;
    Pack<T, kLanes> out, passed;
    for (int k = 0; k < kLanes; ++k) {
      const float g = scaling.template passed<kSilu>(gradient.lane[k], in.lane[k], bits, kept_scale, k);
      passed.lane[k] = g;
      out.lane[k] = scaling.scale[k] * g + slope[k] * (static_cast<float>(in.lane[k]) - scaling.mean[k]) + offset[k];
    }

    dx[i] = out;
    if (dresidual != nullptr) dresidual[i] = passed;
  }

  tiling.clear_padding(dx);
}

template <class T, int kLanes, bool kSilu>
void run_norm(const ColumnShape& shape, const NormForward& arguments, void* stream) {
  using Packs = Pack<T, kLanes>;
  const Tiling summing(shape, kLanes, kSummingBlocks);
  const Tiling streaming(shape, kLanes, kStreamingBlocks);
  const auto* x = static_cast<const Packs*>(arguments.x);

  if (arguments.running_mean != nullptr) {
    launch<norm_moments<T, kLanes>>(summing.grid(), kThreads, stream, summing, x, arguments);
  }
  launch<norm_scale<T, kLanes, kSilu>>(streaming.grid(), kThreads, stream, streaming, x,
                                       static_cast<const Packs*>(arguments.residual), arguments.numbers,
                                       arguments.activation == Activation::kRelu, arguments.dropout,
                                       static_cast<Packs*>(arguments.y), arguments.mask);
}

template <class T, int kLanes, bool kSilu>
void run_norm(const ColumnShape& shape, const NormBackward& arguments, void* stream) {
  using Packs = Pack<T, kLanes>;
  const Tiling summing(shape, kLanes, kSummingBlocks);
  const Tiling streaming(shape, kLanes, kStreamingBlocks);
  const auto* dy = static_cast<const Packs*>(arguments.dy);
  const auto* x = static_cast<const Packs*>(arguments.x);

  if (arguments.sums != nullptr) {
    launch<norm_sums<T, kLanes, kSilu>>(summing.grid(), kThreads, stream, summing, dy, arguments.dy_stride / kLanes, x,
                                        arguments.mask, arguments.kept_scale, arguments.numbers, arguments.sums);
  }
  launch<norm_gradient<T, kLanes, kSilu>>(streaming.grid(), kThreads, stream, streaming, dy,
                                          arguments.dy_stride / kLanes, x, arguments.mask, arguments.kept_scale,
                                          arguments.numbers, arguments.sums, static_cast<Packs*>(arguments.dx),
                                          static_cast<Packs*>(arguments.dresidual));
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
