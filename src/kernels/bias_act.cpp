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
    Tensor y =
        run_columns(kernels::ColumnStep::kBiasRelu, {.a = x, .b = other.value_or(Tensor()), .numbers = {bias}}).out;

    context->save_for_backward({y});
    context->saved_data["other"] = other.has_value();
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto [dx, dbias, unused] =
        run_columns(kernels::ColumnStep::kReluGradient, {.a = context->get_saved_variables()[0], .b = gradients[0]});
    return {dx, dbias.sum(0), context->saved_data["other"].toBool() ? dx : Tensor()};
  }
};

struct BiasPlan {
  Activation activation;
  Dropout dropout;
};

struct FusedBiasAct : torch::autograd::Function<FusedBiasAct> {
  static kernels::ColumnShape shape_of(const Tensor& x, const Tensor& bias) {
    return column_shape(x, bias.numel() / x.size(-1));
  }

  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, const Tensor& bias,
                        const std::optional<Tensor>& other, const BiasPlan& plan) {
    const Tensor x = packed(input);
    const Tensor second = packed(other.value_or(Tensor()));
    Tensor y = at::empty_like(x);
    kernels::bias_act_forward(shape_of(x, bias), {.a = x.data_ptr(), .b = pointer_or_null(second), .out = y.data_ptr()},
                              {any_floats(bias), plan.activation, plan.dropout.mask()}, stream_of(x));

    // ReLU's derivative follows from its output, and SiLU's from its input.
    Tensor for_derivative;
    if (plan.activation == Activation::kRelu) for_derivative = y;
    if (plan.activation == Activation::kSilu) for_derivative = x;
    context->save_for_backward({for_derivative, bias});
    context->saved_data["other"] = other.has_value();
    save_value(context, plan);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const auto& plan = saved_value<BiasPlan>(context);
    const Tensor& for_derivative = saved[0];
    const Tensor& bias = saved[1];

    const Tensor dy = packed(gradients[0]);
    const Tensor dbias = at::empty_like(bias);
    const Tensor dactivation = for_derivative.defined() ? at::empty_like(dy) : Tensor();
    kernels::bias_act_backward(
        shape_of(dy, bias),
        {.a = dy.data_ptr(), .b = pointer_or_null(for_derivative), .out = pointer_or_null(dactivation)},
        {any_floats(bias), plan.activation, plan.dropout.mask()}, any_floats(dbias), stream_of(dy));

    // Without an activation the kernel only sums the bias's gradient, and `dy` passes through unchanged.
    const Tensor& dx = dactivation.defined() ? dactivation : dy;
    return {dx, dbias, context->saved_data["other"].toBool() ? dx : Tensor(), {}};
  }
};

}  // namespace

Tensor bias_relu(const Tensor& x, const Tensor& other, const Tensor& bias, Backend backend) {
  if (backend == Backend::kTwin) {
    return ((other.defined() ? x + other.type_as(x) : x) + bias.type_as(x).view({-1, 1, 1})).relu_();
  }

  const auto second = other.defined() ? std::optional(other.type_as(x).permute({0, 2, 3, 1})) : std::nullopt;
  const Tensor pixels = x.permute({0, 2, 3, 1});
  const Tensor y = backend == Backend::kLoop
                       ? CpuBiasRelu::apply(pixels, bias, second)
                       : FusedBiasAct::apply(pixels, bias.contiguous(), second, BiasPlan{Activation::kRelu});
  return y.permute({0, 3, 1, 2});
}

Tensor bias_act(const Tensor& x, const Tensor& bias, Activation activation, const Dropout& dropout, Backend backend) {
  if (backend != Backend::kKernel) {
    return dropout(activate(x + (bias.dim() == 2 ? bias.unsqueeze(1) : bias).type_as(x), activation));
  }

  // The kernel can apply only dropout that has a key. Any other is applied afterwards.
  const bool fuses_dropout = dropout.key.defined();
  const Tensor y = FusedBiasAct::apply(x, bias.contiguous(), if_defined(Tensor()),
                                       BiasPlan{activation, fuses_dropout ? dropout : Dropout{}});
  return fuses_dropout ? y : dropout(y);
}

Tensor sum_of_rows(const Tensor& rows, at::ScalarType type) {
  if (kernel_or_twin(Kernel::kBiasAct, rows) != Backend::kKernel) return rows.sum(0).to(type);

  Tensor sum = rows.new_empty(rows.size(1), type);
  kernels::bias_act_backward(column_shape(rows, /*images=*/1), {.a = rows.data_ptr(), .b = nullptr, .out = nullptr},
                             {.activation = Activation::kNone}, any_floats(sum), stream_of(rows));
  return sum;
}

}  // namespace lockstep
