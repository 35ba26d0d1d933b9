#include "kernels/norm_act.h"

#include <torch/csrc/autograd/custom_function.h>

#include "device/cuda.h"
#include "kernels/backend.h"
#include "kernels/cpu_norm.h"
#include "kernels/shared_norm.h"

namespace lockstep {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

Tensor as_rows(const Tensor& tensor) { return packed(tensor, at::MemoryFormat::ChannelsLast); }

kernels::NormShape shape_of(const Tensor& x, const Tensor& used_rows) {
  return {element_of(x), x.numel() / x.size(1), static_cast<int>(x.size(1)),
          used_rows.defined() ? used_rows.const_data_ptr<int32_t>() : nullptr};
}

Tensor floats_like(const Tensor& x, at::IntArrayRef shape) { return at::empty(shape, x.options().dtype(at::kFloat)); }

struct Padding {
  Tensor used_rows;  ///< Undefined if there is none.
};

struct FusedNormAct : torch::autograd::Function<FusedNormAct> {
  /// `weight` and `bias` repeat members of `norm`, because autograd tracks only direct arguments.
  static Tensor forward(AutogradContext* context, const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const std::optional<Tensor>& residual, const BatchNormState& norm, Activation activation,
                        const Padding& padding) {
    const Tensor x = as_rows(input), skip = residual ? as_rows(*residual) : Tensor();
    const kernels::NormShape shape = shape_of(x, padding.used_rows);
    const Tensor statistics = floats_like(x, {4, shape.channels}), workspace = floats_like(x, shape.workspace_floats());
    const Tensor mask =
        activation == Activation::kRelu ? at::empty(shape.mask_bytes(), x.options().dtype(at::kByte)) : Tensor();
    Tensor y = at::empty_like(x);
    kernels::norm_act_forward(shape,
                              {.x = x.data_ptr(),
                               .residual = pointer_or_null(skip),
                               .weight = weight.data_ptr<float>(),
                               .bias = bias.data_ptr<float>(),
                               .momentum = static_cast<float>(norm.momentum),
                               .epsilon = static_cast<float>(norm.epsilon),
                               .running_mean = norm.running_mean.data_ptr<float>(),
                               .running_variance = norm.running_variance.data_ptr<float>(),
                               .workspace = workspace.data_ptr<float>(),
                               .statistics = statistics.data_ptr<float>(),
                               .y = y.data_ptr(),
                               .mask = pointer_or_null<uint8_t>(mask),
                               .silu = activation == Activation::kSilu},
                              cuda::current_stream(x.device()));
    context->save_for_backward({x, mask, statistics, padding.used_rows});
    context->saved_data = {{"residual", residual.has_value()}, {"silu", activation == Activation::kSilu}};
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor &x = saved[0], &mask = saved[1], &statistics = saved[2];
    const kernels::NormShape shape = shape_of(x, saved[3]);
    const Tensor dy = as_rows(gradients[0]), dx = at::empty_like(x);
    const Tensor dresidual = context->saved_data["residual"].toBool() ? at::empty_like(x) : Tensor();
    const Tensor sums = floats_like(x, {2, shape.channels}), workspace = floats_like(x, shape.workspace_floats());
    kernels::norm_act_backward(shape,
                               {.dy = dy.data_ptr(),
                                .x = x.data_ptr(),
                                .mask = pointer_or_null<uint8_t>(mask),
                                .statistics = statistics.data_ptr<float>(),
                                .workspace = workspace.data_ptr<float>(),
                                .sums = sums.data_ptr<float>(),
                                .dx = dx.data_ptr(),
                                .dresidual = pointer_or_null(dresidual),
                                .silu = context->saved_data["silu"].toBool()},
                               cuda::current_stream(x.device()));
    return {dx, sums[1], sums[0], dresidual, {}, {}, {}};
  }
};

}  // namespace

Tensor plain_norm_act(const Tensor& x, const Tensor& residual, const BatchNormState& norm, Activation activation,
                      bool training) {
  Tensor y = training && NormSharing::current()
                 ? shared_batch_norm(x, norm, NormSharing::current())
                 : at::batch_norm(x, norm.weight, norm.bias, norm.running_mean, norm.running_variance, training,
                                  norm.momentum, norm.epsilon, /*cudnn_enabled=*/true);
  if (residual.defined()) y += residual;
  return activate(y, activation);
}

Tensor fused_norm_act(const Tensor& x, const Tensor& residual, const BatchNormState& norm, Activation activation) {
  if (activation == Activation::kSilu && residual.defined())  // Its slope would need the residual again.
    return at::silu(fused_norm_act(x, residual, norm, Activation::kNone));
  const auto skip = residual.defined() ? std::optional(residual.to(x.scalar_type())) : std::nullopt;
  return FusedNormAct::apply(x, norm.weight, norm.bias, skip, norm, activation, Padding{});
}

Tensor fused_padded_norm_act(const Tensor& x, const Tensor& used_rows, const BatchNormState& norm,
                             Activation activation) {
  const Tensor as_images = x.unsqueeze(2).unsqueeze(3);
  return FusedNormAct::apply(as_images, norm.weight, norm.bias, std::optional<Tensor>(), norm, activation,
                             Padding{used_rows})
      .flatten(1);
}

Tensor norm_act(const Tensor& x, const Tensor& residual, const BatchNormState& norm, Activation activation,
                bool training) {
  if (training && NormSharing::current()) return plain_norm_act(x, residual, norm, activation, training);
  if (has_mixed_cpu_kernel(x)) return cpu_norm_act(x, residual, x.numel() / x.size(1), norm, activation, training);
  if (training && kernel_or_twin(x) == Backend::kKernel) return fused_norm_act(x, residual, norm, activation);
  return plain_norm_act(x, residual, norm, activation, training);
}

}  // namespace lockstep
