#include "kernels/norm_loop.h"

#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include <cmath>

namespace lockstep {
namespace {

/// The used elements of [rows, C], as lines of a few whole rows, so that few channels still fill the vector registers.
/// Threads take blocks of lines, and each block has its own sums, so these do not depend on the thread count.
template <class T>
class Lines {
 public:
  Lines(int64_t used, int64_t channels)
      : size_(used * channels), channels_(channels), width_((kLeastWidth + channels - 1) / channels * channels) {}

  /// `value(channel)` for each place in a line.
  template <class Value>
  [[nodiscard]] std::vector<T> tiled(const Value& value) const {
    std::vector<T> line(width_);
    for (int64_t c = 0; c < width_; ++c) line[c] = c < channels_ ? static_cast<T>(value(c)) : line[c - channels_];
    return line;
  }

  /// Calls `visit(element, place in its line)`.
  template <class Visit>
  void each(const Visit& visit) const {
    each_block([&](int64_t block) { run(block, visit); });
  }

  /// The sums by channel of the two terms: in T within a block, and in double over the blocks.
  template <class Terms>
  [[nodiscard]] std::array<std::vector<double>, 2> sums(const Terms& terms) const {
    std::vector<T> partial(blocks() * 2 * width_);
    each_block([&](int64_t block) {
      run(block, [terms, first = &partial[block * 2 * width_], second = &partial[(block * 2 + 1) * width_]](int64_t i,
                                                                                                            int64_t c) {
        const std::pair<T, T> both = terms(i, c);
        first[c] += both.first;
        second[c] += both.second;
      });
    });
    std::array totals{std::vector<double>(channels_), std::vector<double>(channels_)};
    for (int64_t start = 0; start < std::ssize(partial); start += channels_) {
      std::vector<double>& total = totals.at(start / width_ % 2);
#pragma omp simd
      for (int64_t c = 0; c < channels_; ++c) total[c] += partial[start + c];
    }
    return totals;
  }

  void clear_rest(const Tensor& out) const {
    std::ranges::fill(std::span(out.data_ptr<T>(), out.numel()).subspan(size_), 0);
  }

 private:
  static constexpr int64_t kLeastWidth = 128, kLinesABlock = 64;

  [[nodiscard]] int64_t blocks() const { return (size_ + kLinesABlock * width_ - 1) / (kLinesABlock * width_); }

  template <class Work>
  void each_block(const Work& work) const {
    at::parallel_for(0, blocks(), 2, [&](int64_t first, int64_t last) {
      for (int64_t block = first; block < last; ++block) work(block);
    });
  }

  template <class Visit>
  void run(int64_t block, const Visit visit) const {  // By value, so that its captures stay in registers.
    const int64_t end = std::min(size_, (block + 1) * kLinesABlock * width_);
    for (int64_t start = block * kLinesABlock * width_; start < end; start += width_) {
      const int64_t count = std::min(width_, end - start);
#pragma omp simd
      for (int64_t c = 0; c < count; ++c) visit(start + c, c);
    }
  }

  int64_t size_, channels_, width_;
};

struct NormTensors {
  Tensor x, y;
  Tensor statistics;  ///< [3, C]: mean, 1 / std, weight / std.
  int64_t used;
  double floor;  ///< Of the activation.
};

template <class T>
void normalise_rows(const NormTensors& tensors, const Tensor& residual, const BatchNormState& norm) {
  const Lines<T> lines(tensors.used, tensors.x.size(1));
  const T* x = tensors.x.const_data_ptr<T>();
  auto running_mean = norm.running_mean.accessor<T, 1>(), running_variance = norm.running_variance.accessor<T, 1>();
  auto statistics = tensors.statistics.accessor<T, 2>();
  const auto rows = static_cast<double>(tensors.used);
  const bool own = rows >= 2;
  const auto sums = lines.sums([x](int64_t i, int64_t) { return std::pair<T, T>(x[i], 0); })[0];
  const std::vector<T> means = lines.tiled([&](int64_t c) { return own ? sums[c] / rows : running_mean[c]; });
  const T* mean = means.data();
  const auto squares =
      lines.sums([=](int64_t i, int64_t c) { return std::pair<T, T>((x[i] - mean[c]) * (x[i] - mean[c]), 0); })[0];
  for (int64_t c = 0; c < tensors.x.size(1); ++c) {
    statistics[0][c] = mean[c];
    statistics[1][c] = 1 / std::sqrt((own ? squares[c] / rows : running_variance[c]) + norm.epsilon);
    if (!own) continue;
    running_mean[c] += norm.momentum * (mean[c] - running_mean[c]);
    running_variance[c] += norm.momentum * (squares[c] / (rows - 1) - running_variance[c]);
  }
  const auto weight = norm.weight.accessor<T, 1>(), bias = norm.bias.accessor<T, 1>();
  const std::vector<T> scales = lines.tiled([&](int64_t c) { return statistics[2][c] = statistics[1][c] * weight[c]; });
  const std::vector<T> shifts = lines.tiled([&](int64_t c) { return bias[c]; });
  const auto write = [&](const auto& added) {
    lines.each([=, y = tensors.y.data_ptr<T>(), scale = scales.data(), shift = shifts.data(),
                least = static_cast<T>(tensors.floor)](int64_t i, int64_t c) {
      const T value = (x[i] - mean[c]) * scale[c] + shift[c] + added(i);
      y[i] = value < least ? least : value;
    });
  };
  if (residual.defined()) {
    write([other = residual.const_data_ptr<T>()](int64_t i) { return other[i]; });
  } else {
    write([](int64_t) { return T{0}; });
  }
  lines.clear_rest(tensors.y);
}

/// The gradients of the input, the weight, the bias and, if there was one, the residual.
template <class T>
torch::autograd::variable_list norm_gradients(const NormTensors& tensors, const Tensor& doutput, bool with_residual) {
  const Lines<T> lines(tensors.used, tensors.x.size(1));
  const auto statistics = tensors.statistics.accessor<T, 2>();
  const std::vector<T> means = lines.tiled([&](int64_t c) { return statistics[0][c]; });
  const T *x = tensors.x.const_data_ptr<T>(), *mean = means.data();
  const Tensor dinput = at::empty_like(doutput), passed = with_residual ? at::empty_like(doutput) : dinput;
  const auto sums =
      lines.sums([=, g = passed.data_ptr<T>(), y = tensors.y.const_data_ptr<T>(), dy = doutput.const_data_ptr<T>(),
                  least = static_cast<T>(tensors.floor)](int64_t i, int64_t c) {
        const T gradient = dy[i], through = y[i] > least ? gradient : 0;
        g[i] = through;
        return std::pair<T, T>(through, through * (x[i] - mean[c]));
      });
  const double share = tensors.used >= 2 ? 1 / static_cast<double>(tensors.used) : 0;
  const std::vector<T> offsets = lines.tiled([&](int64_t c) { return sums[0][c] * share; }),
                       slopes = lines.tiled(
                           [&](int64_t c) { return sums[1][c] * statistics[1][c] * statistics[1][c] * share; }),
                       scales = lines.tiled([&](int64_t c) { return statistics[2][c]; });
  lines.each([=, dx = dinput.data_ptr<T>(), g = passed.const_data_ptr<T>(), offset = offsets.data(),
              slope = slopes.data(), scale = scales.data()](int64_t i, int64_t c) {
    dx[i] = (g[i] - offset[c] - (x[i] - mean[c]) * slope[c]) * scale[c];
  });
  lines.clear_rest(dinput);
  lines.clear_rest(passed);
  return {dinput, (at::tensor(sums[1]) * tensors.statistics[1]).type_as(dinput), at::tensor(sums[0]).type_as(dinput),
          with_residual ? passed : Tensor()};
}

struct NormLoop : torch::autograd::Function<NormLoop> {
  /// The weight and the bias repeat members of `norm`, because autograd tracks only direct arguments.
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& /*weight*/,
                        const Tensor& /*bias*/, const std::optional<Tensor>& residual, int64_t used,
                        const BatchNormState& norm, Activation activation) {
    const NormTensors tensors{x, at::empty_like(x), x.new_empty({3, x.size(1)}), used,
                              activation == Activation::kRelu ? 0 : -std::numeric_limits<double>::infinity()};
    AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "looped_norm_act",
                               [&] { normalise_rows<scalar_t>(tensors, residual.value_or(Tensor()), norm); });
    context->save_for_backward({tensors.x, tensors.y, tensors.statistics});
    context->saved_data = {{"used", used}, {"floor", tensors.floor}, {"residual", residual.has_value()}};
    return tensors.y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    auto& data = context->saved_data;
    const NormTensors tensors{saved[0], saved[1], saved[2], data["used"].toInt(), data["floor"].toDouble()};
    auto found = AT_DISPATCH_FLOATING_TYPES(saved[0].scalar_type(), "looped_norm_act", [&] {
      return norm_gradients<scalar_t>(tensors, gradients[0].contiguous(), data["residual"].toBool());
    });
    found.resize(7);
    return found;
  }
};

}  // namespace

Tensor looped_norm_act(const Tensor& x, const Tensor& residual, int64_t used, const BatchNormState& norm,
                       Activation activation) {
  const auto other = residual.defined() ? std::optional(residual.type_as(x).contiguous()) : std::nullopt;
  const Tensor y = NormLoop::apply(x.contiguous(), norm.weight, norm.bias, other, used, norm, activation);
  return activation == Activation::kSilu ? at::silu(y) : y;  // ATen's exponential is vectorised.
}

}  // namespace lockstep
