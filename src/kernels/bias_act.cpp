#include "kernels/bias_act.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/norm_act.h"
#include "kernels/run_columns.h"
#include "kernels/saved_value.h"

namespace lockstep {
namespace {

struct CpuBiasRelu : torch::autograd::Function<CpuBiasRelu> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& bias,
                        const std::optional<Tensor>& other) {
    Tensor y = run_columns(kernels::ColumnStep::kBiasRelu, {x, other.value_or(Tensor()), {bias}}).out;
    context->save_for_backward({y});
    context->saved_data["other"] = other.has_value();
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto [dx, dbias, unused] =
        run_columns(kernels::ColumnStep::kReluGradient, {context->get_saved_variables()[0], gradients[0]});
    return {dx, dbias.sum(0), context->saved_data["other"].toBool() ? dx : Tensor()};
  }
};

struct BiasPlan {
  Activation activation;
  Dropout dropout;
  bool is_added = false;  ///< The input holds the bias already, and is the output too.
};

struct FusedBiasAct : torch::autograd::Function<FusedBiasAct> {
  static kernels::ColumnShape shape_of(const Tensor& x, const Tensor& bias) {
    return column_shape(x, bias.numel() / x.size(-1));
  }

  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, const Tensor& bias,
                        const std::optional<Tensor>& other, const BiasPlan& plan) {
    const Tensor x = packed(input), second = packed(other.value_or(Tensor()));
    Tensor y = plan.is_added ? x.detach() : at::empty_like(x);
    if (!plan.is_added) {
      kernels::bias_act_forward(shape_of(x, bias), {x.data_ptr(), pointer_or_null(second), y.data_ptr()},
                                {any_floats(bias), plan.activation, plan.dropout.mask()}, stream_of(x));
    }

    Tensor for_slope;
    if (plan.activation != Activation::kNone) for_slope = plan.activation == Activation::kRelu ? y : x;
    context->save_for_backward({for_slope, bias});
    context->saved_data["other"] = other.has_value();
    save_value(context, plan);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const auto& plan = saved_value<BiasPlan>(context);
    const Tensor &for_slope = saved[0], &bias = saved[1];
    const Tensor dy = packed(gradients[0]), dbias = at::empty_like(bias);
    const Tensor passed = for_slope.defined() ? at::empty_like(dy) : Tensor();
    kernels::bias_act_backward(shape_of(dy, bias), {dy.data_ptr(), pointer_or_null(for_slope), pointer_or_null(passed)},
                               {any_floats(bias), plan.activation, plan.dropout.mask()}, any_floats(dbias),
                               stream_of(dy));
    const Tensor& dx = passed.defined() ? passed : dy;
    return {dx, dbias, context->saved_data["other"].toBool() ? dx : Tensor(), {}};
  }
};

}  // namespace

Tensor bias_relu(const Tensor& x, const Tensor& other, const Tensor& bias, Backend backend) {
  if (backend == Backend::kTwin)
    return ((other.defined() ? x + other.type_as(x) : x) + bias.type_as(x).view({-1, 1, 1})).relu_();
  const auto second = other.defined() ? std::optional(other.type_as(x).permute({0, 2, 3, 1})) : std::nullopt;
  const Tensor pixels = x.permute({0, 2, 3, 1});
  const Tensor y = backend == Backend::kLoop
                       ? CpuBiasRelu::apply(pixels, bias, second)
                       : FusedBiasAct::apply(pixels, bias.contiguous(), second, BiasPlan{Activation::kRelu});
  return y.permute({0, 3, 1, 2});
}

Tensor bias_act(const Tensor& x, const Tensor& bias, Activation activation, const Dropout& dropout, Backend backend) {
  if (backend != Backend::kKernel)
    return dropout(activate(x + (bias.dim() == 2 ? bias.unsqueeze(1) : bias).type_as(x), activation));
  const bool fused = dropout.key.defined();
  const Tensor y = FusedBiasAct::apply(x, bias.contiguous(), std::optional<Tensor>(),
                                       BiasPlan{activation, fused ? dropout : Dropout{}});
  return fused ? y : dropout(y);
}

Tensor with_bias_gradient(const Tensor& y, const Tensor& bias) {
  return FusedBiasAct::apply(y, bias.contiguous(), std::optional<Tensor>(),
                             BiasPlan{.activation = Activation::kNone, .is_added = true});
}

}  // namespace lockstep
