#include "kernels/padded_norm.h"

#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include <cmath>

namespace lockstep {
namespace {

Tensor plain_padded_norm(const Tensor& x, const Tensor& used_rows, const BatchNormState& norm) {
  const Tensor used = (at::arange(x.size(0), used_rows.options()) < used_rows).unsqueeze(1);
  const Tensor rows = used_rows.clamp_min(2).type_as(x), own = used_rows >= 2;
  const Tensor mean = at::where(own, at::where(used, x, 0).sum(0) / rows, norm.running_mean);
  const Tensor centred = at::where(used, x - mean, 0), squares = centred.square().sum(0);
  const Tensor variance = at::where(own, squares / rows, norm.running_variance);
  Tensor y = at::where(used, centred * (variance + norm.epsilon).rsqrt() * norm.weight + norm.bias, 0);
  const at::NoGradGuard no_grad;
  norm.running_mean.lerp_(mean, own.type_as(x) * norm.momentum);
  norm.running_variance.lerp_(squares / (rows - 1), own.type_as(x) * norm.momentum);
  return y;
}

/// The used rows of some channels. A thread takes whole channels, so the sums do not depend on the thread count.
struct ChannelRange {
  int64_t used, stride, first, last;

  template <class Visit>
  void each_element(int64_t from, int64_t to,
                    const Visit visit) const {  // By value, so that its captures stay in registers.
    for (int64_t row = from; row < to; ++row) {
#pragma omp simd
      for (int64_t c = first; c < last; ++c) visit(row * stride + c, c);
    }
  }

  /// Sums of `term` by channel: of a few rows at a time in T, and of those in double.
  template <class T, class Term>
  [[nodiscard]] std::vector<double> sum(const Term& term) const {
    constexpr int64_t kRowsAtOnce = 32;
    std::vector<double> totals(last);
    std::vector<T> partial(last);
    for (int64_t row = 0; row < used; row += kRowsAtOnce) {
      each_element(row, std::min(used, row + kRowsAtOnce),
                   [term, sums = partial.data()](int64_t i, int64_t c) { sums[c] += term(i, c); });
      for (int64_t c = first; c < last; ++c) totals[c] += std::exchange(partial[c], 0);
    }
    return totals;
  }
};

/// Calls `work(zero of the element type, range)` on threads, and zeroes the padding of `out`.
template <class Work>
void over_channels(const Tensor& out, const Tensor& used_rows, const Work& work) {
  constexpr int64_t kLeastChannelsAThread = 32;
  const int64_t used = *used_rows.const_data_ptr<int32_t>(), channels = out.size(1);
  AT_DISPATCH_FLOATING_TYPES(out.scalar_type(), "padded_norm_act", [&] {
    at::parallel_for(0, channels, kLeastChannelsAThread,
                     [&](int64_t first, int64_t last) { work(scalar_t{}, ChannelRange{used, channels, first, last}); });
    std::ranges::fill(std::span(out.data_ptr<scalar_t>(), out.numel()).subspan(used * channels), 0);
  });
}

struct PaddedNormLoop : torch::autograd::Function<PaddedNormLoop> {
  /// `weight` and `bias` repeat members of `norm`, because autograd tracks only direct arguments.
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, const Tensor& weight,
                        const Tensor& bias, const Tensor& used_rows, const BatchNormState& norm,
                        Activation activation) {
    const Tensor means = at::empty_like(weight), inverses = at::empty_like(weight), scales = at::empty_like(weight);
    Tensor output = at::empty_like(input);
    const double floor = activation == Activation::kRelu ? 0 : -std::numeric_limits<double>::infinity();
    over_channels(output, used_rows, [&]<class T>(T, const ChannelRange& range) {
      const T *x = input.const_data_ptr<T>(), *shift = bias.const_data_ptr<T>();
      T *y = output.data_ptr<T>(), *mean = means.data_ptr<T>(), *inverse = inverses.data_ptr<T>(),
        *scale = scales.data_ptr<T>();
      T *running_mean = norm.running_mean.data_ptr<T>(), *running_variance = norm.running_variance.data_ptr<T>();
      const auto rows = static_cast<double>(range.used);
      const bool own = rows >= 2;
      const auto sums = range.sum<T>([x](int64_t i, int64_t) { return x[i]; });
      for (int64_t c = range.first; c < range.last; ++c) mean[c] = own ? sums[c] / rows : running_mean[c];
      const auto squares = range.sum<T>([=](int64_t i, int64_t c) { return (x[i] - mean[c]) * (x[i] - mean[c]); });
      for (int64_t c = range.first; c < range.last; ++c) {
        inverse[c] = 1 / std::sqrt((own ? squares[c] / rows : running_variance[c]) + norm.epsilon);
        scale[c] = inverse[c] * weight.const_data_ptr<T>()[c];
        if (!own) continue;
        running_mean[c] += norm.momentum * (mean[c] - running_mean[c]);
        running_variance[c] += norm.momentum * (squares[c] / (rows - 1) - running_variance[c]);
      }
      range.each_element(0, range.used, [=, least = static_cast<T>(floor)](int64_t i, int64_t c) {
        const T value = (x[i] - mean[c]) * scale[c] + shift[c];
        y[i] = value < least ? least : value;
      });
    });
    context->save_for_backward({input, output, means, inverses, scales, used_rows});
    context->saved_data["floor"] = floor;
    return output;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const Tensor doutput = gradients[0].contiguous(), dinput = at::empty_like(doutput);
    const Tensor dweight = at::empty_like(saved[2]), dbias = at::empty_like(dweight);
    const double floor = context->saved_data["floor"].toDouble();
    over_channels(dinput, saved[5], [&]<class T>(T, const ChannelRange& range) {
      const T *x = saved[0].const_data_ptr<T>(), *y = saved[1].const_data_ptr<T>(),
              *mean = saved[2].const_data_ptr<T>();
      const T *inverse = saved[3].const_data_ptr<T>(), *scale = saved[4].const_data_ptr<T>(),
              *dy = doutput.const_data_ptr<T>();
      T* dx = dinput.data_ptr<T>();
      const auto plain = range.sum<T>([=, least = static_cast<T>(floor)](int64_t i, int64_t) {
        const T gradient = dy[i];
        return dx[i] = y[i] > least ? gradient : 0;
      });
      const auto centred = range.sum<T>([=](int64_t i, int64_t c) { return dx[i] * (x[i] - mean[c]); });
      const double share = range.used >= 2 ? 1 / static_cast<double>(range.used) : 0;
      std::vector<T> offsets(range.last), slopes(range.last);
      for (int64_t c = range.first; c < range.last; ++c) {
        dbias.data_ptr<T>()[c] = plain[c];
        dweight.data_ptr<T>()[c] = centred[c] * inverse[c];
        offsets[c] = plain[c] * share;
        slopes[c] = centred[c] * inverse[c] * inverse[c] * share;
      }
      range.each_element(0, range.used, [=, offset = offsets.data(), slope = slopes.data()](int64_t i, int64_t c) {
        dx[i] = (dx[i] - offset[c] - (x[i] - mean[c]) * slope[c]) * scale[c];
      });
    });
    return {dinput, dweight, dbias, {}, {}, {}};
  }
};

}  // namespace

Tensor padded_norm_act(const Tensor& x, const Tensor& used_rows, const BatchNormState& norm, Activation activation,
                       Backend backend) {
  if (backend == Backend::kKernel) return fused_padded_norm_act(x, used_rows, norm, activation);
  if (backend == Backend::kLoop)
    return PaddedNormLoop::apply(x.contiguous(), norm.weight, norm.bias, used_rows, norm, activation);
  const Tensor y = plain_padded_norm(x, used_rows, norm);
  return activation == Activation::kRelu ? y.relu() : y;
}

}  // namespace lockstep
