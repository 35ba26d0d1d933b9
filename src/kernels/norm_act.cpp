#include "kernels/norm_act.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/backend.h"
#include "kernels/cpu_norm.h"
#include "kernels/layer_watch.h"
#include "kernels/saved_value.h"
#include "kernels/shared_norm.h"

namespace lockstep {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

Tensor as_rows(const Tensor& tensor) { return packed(tensor, at::MemoryFormat::ChannelsLast); }

/// Views [N, C, H, W] as [rows, C], where the rows may have gaps between them. The gradient of one part of a `cat` has
/// such gaps, and so needs no copy.
Tensor as_spaced_rows(const Tensor& tensor) {
  const Tensor rows = tensor.permute({0, 2, 3, 1}).reshape({-1, tensor.size(1)});
  const auto is_aligned = [&](int64_t elements) { return elements * rows.element_size() % 16 == 0; };
  const bool is_usable = rows.stride(1) == 1 && is_aligned(rows.stride(0)) && is_aligned(rows.storage_offset());
  return is_usable ? rows : packed(rows);
}

/// The arguments of the CUDA kernels that autograd does not track. The forward pass saves them for the backward pass.
struct FusedNormPlan {
  BatchNormState norm;
  Activation activation;
  bool training;
  Tensor used_rows;  ///< Undefined if there is no padding.
  Dropout dropout;

  /// The whole batch counts as one image, since the statistics are taken over all of it.
  [[nodiscard]] kernels::ColumnShape shape_of(const Tensor& x) const {
    return {.element = element_of(x),
            .images = 1,
            .rows = x.numel() / x.size(1),
            .channels = static_cast<int>(x.size(1)),
            .used_rows = pointer_or_null<int32_t>(used_rows)};
  }

  /// In training, `statistics` is [2, channels]: the batch's mean and variance. Otherwise the running ones are used.
  [[nodiscard]] kernels::NormNumbers numbers(const Tensor& statistics) const {
    return {.weight = norm.weight.const_data_ptr<float>(),
            .bias = norm.bias.const_data_ptr<float>(),
            .mean = (training ? statistics[0] : norm.running_mean).data_ptr<float>(),
            .variance = (training ? statistics[1] : norm.running_variance).data_ptr<float>(),
            .epsilon = static_cast<float>(norm.epsilon)};
  }
};

struct FusedNormAct : torch::autograd::Function<FusedNormAct> {
  /// The weight and the bias repeat members of `plan`, because autograd tracks only direct arguments.
  /// Both outputs are the same numbers; see `second_use`.
  static variable_list forward(AutogradContext* context, const Tensor& input, const Tensor& /*weight*/,
                               const Tensor& /*bias*/, const std::optional<Tensor>& residual, const FusedNormPlan& plan,
                               bool needs_gradient) {
    const Tensor x = as_rows(input);
    const Tensor skip = residual ? as_rows(*residual) : Tensor();
    const kernels::ColumnShape shape = plan.shape_of(x);

    const Tensor statistics = plan.training ? new_floats(x, {2, shape.channels}) : Tensor();
    const bool keeps_mask = needs_gradient && (plan.activation == Activation::kRelu || plan.dropout.share > 0);
    const Tensor mask = keeps_mask ? x.new_empty(shape.mask_bytes(), at::kByte) : Tensor();
    Tensor y = at::empty_like(x);

    kernels::norm_act_forward(shape,
                              {.numbers = plan.numbers(statistics),
                               .x = x.data_ptr(),
                               .residual = pointer_or_null(skip),
                               .momentum = static_cast<float>(plan.norm.momentum),
                               .running_mean = plan.training ? plan.norm.running_mean.data_ptr<float>() : nullptr,
                               .running_variance = plan.norm.running_variance.data_ptr<float>(),
                               .y = y.data_ptr(),
                               .mask = pointer_or_null<uint8_t>(mask),
                               .activation = plan.activation,
                               .dropout = plan.dropout.mask()},
                              stream_of(x));

    const bool keeps_input = plan.training || plan.activation == Activation::kSilu;
    context->save_for_backward({keeps_input ? x : Tensor(), mask, statistics});
    context->saved_data["residual"] = residual.has_value();
    context->set_materialize_grads(false);
    save_value(context, plan);
    return {y, y.detach()};
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list saved = context->get_saved_variables();
    const auto& plan = saved_value<FusedNormPlan>(context);
    const Tensor& x = saved[0];
    const Tensor& mask = saved[1];
    const Tensor& statistics = saved[2];

    if (!gradients[0].defined()) std::swap(gradients[0], gradients[1]);
    if (!gradients[0].defined()) return variable_list(6);

    const Tensor dy = as_spaced_rows(gradients[0]);
    const Tensor second_dy = as_rows(gradients[1]);
    const Tensor dx = at::empty_like(gradients[0], at::MemoryFormat::ChannelsLast);
    const Tensor dresidual = context->saved_data["residual"].toBool() ? at::empty_like(dx) : Tensor();
    const Tensor sums = plan.training ? new_floats(dy, {2, dy.size(1)}) : Tensor();

    kernels::norm_act_backward(plan.shape_of(dy),
                               {.numbers = plan.numbers(statistics),
                                .dy = dy.data_ptr(),
                                .x = pointer_or_null(x),
                                .dy_stride = dy.stride(0),
                                .second_dy = pointer_or_null(second_dy),
                                .mask = pointer_or_null<uint8_t>(mask),
                                .kept_scale = plan.dropout.mask().scale,
                                .sums = pointer_or_null<float>(sums),
                                .dx = dx.data_ptr(),
                                .dresidual = pointer_or_null(dresidual),
                                .silu = plan.activation == Activation::kSilu},
                               stream_of(dy));

    if (!plan.training) return {dx, {}, {}, dresidual, {}, {}};
    return {dx, sums[1], sums[0], dresidual, {}, {}};
  }
};

Tensor run_norm_plan(const Tensor& x, const Tensor& residual, const FusedNormPlan& plan) {
  const auto skip = residual.defined() ? std::optional(residual.to(x.scalar_type())) : std::nullopt;
  return FusedNormAct::apply(x, plan.norm.weight, plan.norm.bias, skip, plan, at::GradMode::is_enabled())[0];
}

}  // namespace

Tensor second_use(const Tensor& y) {
  // Whoever watches the layers may ask for the whole gradient of `y`.
  auto* node = dynamic_cast<torch::autograd::CppNode<FusedNormAct>*>(y.grad_fn().get());
  if (node == nullptr || LayerWatch::current() != nullptr) return y;
  if (saved_value<FusedNormPlan>(&node->ctx_).activation == Activation::kSilu) return y;

  const Tensor alias = y.detach();
  torch::autograd::impl::set_gradient_edge(alias, {y.grad_fn(), 1});
  return alias;
}

Tensor plain_norm_act(const Tensor& x, const Tensor& residual, const BatchNormState& norm, Activation activation,
                      bool training) {
  Tensor y = training && NormSharing::current()
                 ? shared_batch_norm(x, norm, NormSharing::current())
                 : at::batch_norm(x, norm.weight, norm.bias, norm.running_mean, norm.running_variance, training,
                                  norm.momentum, norm.epsilon, /*cudnn_enabled=*/true);
  if (residual.defined()) y += residual;
  return activate(y, activation);
}

Tensor fused_norm_act(const Tensor& x, const Tensor& residual, const BatchNormState& norm, Activation activation,
                      bool training) {
  // SiLU's derivative would need the residual again, so ATen applies it.
  if (activation == Activation::kSilu && residual.defined()) {
    return at::silu(fused_norm_act(x, residual, norm, Activation::kNone, training));
  }
  return run_norm_plan(x, residual, {.norm = norm, .activation = activation, .training = training});
}

Tensor fused_padded_norm_act(const Tensor& x, const Tensor& used_rows, const BatchNormState& norm,
                             Activation activation, const Dropout& dropout) {
  return run_norm_plan(
             x.unsqueeze(2).unsqueeze(3), /*residual=*/{},
             {.norm = norm, .activation = activation, .training = true, .used_rows = used_rows, .dropout = dropout})
      .flatten(1);
}

Tensor norm_act(const Tensor& x, const Tensor& residual, const BatchNormState& norm, Activation activation,
                bool training) {
  if (training && NormSharing::current()) return plain_norm_act(x, residual, norm, activation, training);
  if (has_mixed_cpu_kernel(x)) return cpu_norm_act(x, residual, x.numel() / x.size(1), norm, activation, training);

  // With constant statistics, the CUDA kernel gives the weight and the bias no gradient.
  const bool kernel_has_gradients = training || !at::GradMode::is_enabled() || !norm.weight.requires_grad();
  if (x.dim() == 4 && kernel_has_gradients && kernel_or_twin(Kernel::kNormAct, x) == Backend::kKernel) {
    return fused_norm_act(x, residual, norm, activation, training);
  }
  return plain_norm_act(x, residual, norm, activation, training);
}

}  // namespace lockstep
