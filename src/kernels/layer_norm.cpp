#include "kernels/layer_norm.h"

#include <torch/csrc/autograd/custom_function.h>

#include "device/cuda.h"

namespace lockstep {
namespace {

kernels::AnyFloats any_floats(const Tensor& x) {
  return x.defined() ? kernels::AnyFloats{x.data_ptr(), element_of(x)} : kernels::AnyFloats{};
}

/// From x, other, the weight and the statistics.
kernels::LayerNormRows norm_rows(const std::vector<Tensor>& saved) {
  const int64_t channels = saved[2].numel();
  return {saved[0].numel() / channels, static_cast<int>(channels),       any_floats(saved[0]),
          any_floats(saved[1]),        saved[2].const_data_ptr<float>(), saved[3].data_ptr<float>()};
}

struct FusedLayerNorm : torch::autograd::Function<FusedLayerNorm> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const Tensor& bias, const std::optional<Tensor>& other, double epsilon, at::ScalarType type) {
    const std::vector saved{packed(x), packed(other.value_or(Tensor())), weight,
                            weight.new_empty({x.numel() / x.size(-1), 2})};
    Tensor y = x.new_empty(x.sizes(), type);
    kernels::layer_norm_forward(norm_rows(saved), bias.const_data_ptr<float>(), static_cast<float>(epsilon),
                                any_floats(y), cuda::current_stream(x.device()));
    context->save_for_backward(saved);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    constexpr int64_t kLeastRowsAThread = 16, kElementsInFlight = 1 << 20;
    const auto saved = context->get_saved_variables();
    const kernels::LayerNormRows in = norm_rows(saved);
    const int64_t slots = std::max<int64_t>(1, std::min(in.rows / kLeastRowsAThread, kElementsInFlight / in.channels));
    const Tensor dy = packed(gradients[0]), dx = at::empty_like(saved[0]),
                 dother = saved[1].defined() ? at::empty_like(saved[1]) : Tensor(),
                 sums = saved[2].new_empty({slots, 2, in.channels});
    kernels::layer_norm_backward(
        in, {any_floats(dy), any_floats(dx), any_floats(dother), static_cast<int>(slots), sums.data_ptr<float>()},
        cuda::current_stream(dy.device()));
    const Tensor totals = sums.sum(0);
    return {dx, totals[0], totals[1], dother, {}, {}};
  }
};

struct CpuLayerNorm : torch::autograd::Function<CpuLayerNorm> {
  /// From x, other, the weight and the statistics.
  static cpu::LayerNormRows describe(const std::vector<Tensor>& saved) {
    return {saved[3].size(0),
            saved[2].numel(),
            saved[0].const_data_ptr<float>(),
            pointer_or_null<float>(saved[1]),
            saved[2].const_data_ptr<float>(),
            saved[3].data_ptr<float>()};
  }

  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const Tensor& bias, const std::optional<Tensor>& other, double epsilon) {
    RECORD_FUNCTION("lockstep::layer_norm", {x});
    const std::vector saved{packed(x), packed(other.value_or(Tensor())), weight,
                            weight.new_empty({x.numel() / x.size(-1), 2})};
    Tensor y = x.new_empty(x.sizes());
    cpu::table().layer_norm_forward(describe(saved), bias.const_data_ptr<float>(), static_cast<float>(epsilon),
                                    y.data_ptr<float>());
    context->save_for_backward(saved);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    RECORD_FUNCTION("lockstep::layer_norm_backward", {gradients[0]});
    const auto saved = context->get_saved_variables();
    const Tensor dy = packed(gradients[0]), dx = at::empty_like(dy), sums = dy.new_empty({2, dy.size(-1)});
    cpu::table().layer_norm_backward(describe(saved), dy.const_data_ptr<float>(), dx.data_ptr<float>(),
                                     sums.data_ptr<float>());
    return {dx, sums[0], sums[1], saved[1].defined() ? dx : Tensor(), {}};
  }
};

}  // namespace

Tensor LayerNorm::apply(const Tensor& x, const Tensor& other, at::ScalarType type, Backend backend) const {
  if (backend == Backend::kKernel) return FusedLayerNorm::apply(x, weight, bias, if_defined(other), epsilon, type);
  if (backend == Backend::kLoop)
    return CpuLayerNorm::apply(x, weight, bias, if_defined(other.defined() ? other.type_as(x) : other), epsilon)
        .to(type);
  return at::layer_norm(other.defined() ? x + other : x, x.size(-1), weight, bias, epsilon).to(type);
}

}  // namespace lockstep
