#include "kernels/linear.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/bias_act.h"
#include "kernels/layer_watch.h"
#include "kernels/product_path.h"
#include "kernels/saved_value.h"
#include "kernels/side_gradients.h"
#include "kernels/weight_copies.h"

namespace lockstep {
namespace {

/// Views `x` as a matrix whose rows are contiguous, though there may be gaps between them.
Tensor dense_rows(const Tensor& x) {
  const Tensor rows = x.reshape({-1, x.size(-1)});
  return rows.stride(1) == 1 ? rows : rows.contiguous();
}

cpu::Matrix matrix_of(const Tensor& matrix) {
  return {matrix.const_data_ptr<float>(), matrix.stride(0), matrix.stride(1)};
}

/// The arguments of a linear layer that are not tensors. The forward pass saves them for the backward pass.
struct LinearPlan {
  int64_t used;  ///< The rows that are not padding.
  bool has_bias, has_added, relu;
  std::vector<int64_t> input_sizes;

  [[nodiscard]] cpu::Linear describe(const Tensor& rows, const Tensor& weight) const {
    return {.rows = used,
            .in = weight.size(1),
            .out = weight.size(0),
            .x = {rows.const_data_ptr<float>(), rows.stride(0)},
            .weight = matrix_of(weight)};
  }

  /// Allocates a tensor that is shaped like the input but has this many channels. Its padding rows are zeros.
  [[nodiscard]] Tensor new_rows(int64_t channels) const {
    std::vector<int64_t> sizes = input_sizes;
    sizes.back() = channels;
    Tensor rows = at::empty(sizes, at::kFloat);
    clear_after(rows, used * channels);
    return rows;
  }
};

struct CpuLinear : torch::autograd::Function<CpuLinear> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& given_weight,
                        const std::optional<Tensor>& given_bias, const std::optional<Tensor>& given_added,
                        const LinearPlan& plan) {
    RECORD_FUNCTION("lockstep::linear", {x});

    const Tensor rows = dense_rows(x);
    const Tensor bias = packed(given_bias.value_or(Tensor()));
    const Tensor added = packed(given_added.value_or(Tensor()));
    const Tensor weight = given_weight.stride(0) == 1 ? given_weight : dense_rows(given_weight);

    Tensor y = plan.new_rows(weight.size(0));
    TORCH_CHECK(!added.defined() || added.sizes() == y.sizes(), "cannot add ", added.sizes(), " to ", y.sizes());
    cpu::table().linear_forward(plan.describe(rows, weight),
                                {pointer_or_null<float>(bias), pointer_or_null<float>(added), plan.relu},
                                y.data_ptr<float>());

    context->save_for_backward({rows, weight, plan.relu ? y : Tensor()});
    save_value(context, plan);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    RECORD_FUNCTION("lockstep::linear_backward", {gradients[0]});
    const auto saved = context->get_saved_variables();
    const auto& plan = saved_value<LinearPlan>(context);
    const Tensor& rows = saved[0];
    const Tensor& weight = saved[1];
    const Tensor& y = saved[2];
    const cpu::Linear layer = plan.describe(rows, weight);
    const Tensor dy = dense_rows(plan.relu ? at::threshold_backward(gradients[0], y, /*threshold=*/0) : gradients[0]);

    Tensor dx, dweight, dbias;
    if (context->needs_input_grad(1) || (plan.has_bias && context->needs_input_grad(2))) {
      dweight = dy.new_empty({layer.out, layer.in});
      if (plan.has_bias) dbias = dy.new_empty(layer.out);
      cpu::table().linear_weight_gradient(layer, matrix_of(dy), dweight.data_ptr<float>(),
                                          pointer_or_null<float>(dbias));
    }

    if (context->needs_input_grad(0)) {
      dx = plan.new_rows(layer.in);
      cpu::table().linear_input_gradient(layer, matrix_of(dy), dx.data_ptr<float>());
    }
    return {dx, dweight, dbias, plan.has_added ? dy.reshape(gradients[0].sizes()) : Tensor(), {}};
  }
};

/// The same as `at::linear`, but the gradients of the weight and the bias are computed on the side.
Tensor linear_with_side_gradients(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  const LayerInputs layer{as_in_products(input).flatten(0, -2), as_in_products(weight), as_in_products(bias)};
  const Tensor y = at::linear(layer.x, layer.weight.detach(), bias.defined() ? layer.bias.detach() : bias);

  // The weight's gradient is laid out as the weight is, so that it joins the others without a copy of its own.
  const bool is_transposed = weight.stride(1) > weight.stride(0);
  const auto gradients = [is_transposed](const Tensor& dy, const Tensor& x, std::array<bool, 2> wanted) {
    Tensor dweight;
    if (wanted[0]) dweight = is_transposed ? x.t().mm(dy).t() : dy.t().mm(x);
    return std::array{dweight, wanted[1] ? sum_of_rows(dy, dy.scalar_type()) : Tensor()};
  };
  const Tensor rows = with_side_gradients(y, layer, at::MemoryFormat::Contiguous, gradients);
  return input.dim() == 2 ? rows : rows.unflatten(0, input.sizes().slice(0, input.dim() - 1));
}

/// LibTorch does the product. On a GPU, our kernel applies the bias, the ReLU and dropout, or at least sums the bias's
/// gradient.
Tensor linear_by_libtorch(const Tensor& x, const Tensor& weight, const Tensor& bias, const LinearOptions& options) {
  const bool has_kernel = weight.numel() > 0 && kernel_or_twin(Kernel::kBiasAct, x) == Backend::kKernel;
  const auto product = [&](const Tensor& added_bias) {
    return has_kernel && x.dim() >= 2 ? linear_with_side_gradients(x, weight, added_bias)
                                      : at::linear(x, weight, added_bias);
  };

  if (has_kernel && bias.defined() && options.relu && !options.added.defined()) {
    return bias_act(product({}), as_in_products(bias), Activation::kRelu, options.dropout, Backend::kKernel);
  }

  Tensor y = product(bias);
  if (options.added.defined()) y = options.added + y;
  return options.relu ? options.dropout(y.relu()) : y;
}

}  // namespace

Tensor linear_layer(const Tensor& x, const Tensor& weight, const Tensor& bias, const LinearOptions& options) {
  if (const LayerWatch* watch = LayerWatch::current()) watch->before_layer(x, weight);

  const ProductPath path = product_path(x);
  if (path == ProductPath::kLibTorch || weight.numel() == 0 || x.size(-1) != weight.size(1)) {
    return linear_by_libtorch(x, weight, bias, options);
  }

  // At least one row is computed, so that a batch of nothing but padding needs no special case.
  const int64_t used =
      options.used_rows.defined() ? std::max(1, *options.used_rows.const_data_ptr<int32_t>()) : x.numel() / x.size(-1);
  const LinearPlan plan{.used = used,
                        .has_bias = bias.defined(),
                        .has_added = options.added.defined(),
                        .relu = options.relu,
                        .input_sizes = x.sizes().vec()};

  const Tensor y = CpuLinear::apply(operand(x, path), operand(weight, path), if_defined(operand(bias, path)),
                                    if_defined(operand(options.added, path)), plan);
  return options.dropout(product_result(y, path));
}

}  // namespace lockstep
