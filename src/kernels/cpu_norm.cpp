#include "kernels/cpu_norm.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/backend.h"
#include "kernels/saved_value.h"

namespace lockstep {
namespace {

/// Lays `x` out as [rows, channels] in memory.
Tensor dense_channels(const Tensor& x) {
  return packed(x, x.defined() && x.dim() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
}

/// Whether nothing else can see a gradient that a backward function was given, so that it may be overwritten.
bool is_sole_reference(const Tensor& gradient) {
  return gradient.use_count() == 1 && gradient.storage().use_count() == 1;
}

struct NormPlan {
  int64_t used;  ///< The rows or pixels that are not padding.
  Activation activation;
  bool own_statistics, has_residual;

  [[nodiscard]] cpu::NormRows describe(const Tensor& x, const Tensor& y, const Tensor& statistics) const {
    return {.element = element_of(x),
            .rows = used,
            .channels = x.size(1),
            .activation = activation,
            .x = x.data_ptr(),
            .y = pointer_or_null(y),
            .statistics = statistics.data_ptr<float>()};
  }

  /// Whether the backward pass needs the output. Without a residual, the activation's derivative follows from the
  /// input.
  [[nodiscard]] bool needs_output() const { return has_residual && activation != Activation::kNone; }
};

struct CpuNormAct : torch::autograd::Function<CpuNormAct> {
  /// The weight and the bias repeat members of `norm`, because autograd tracks only direct arguments.
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, const Tensor& weight,
                        const Tensor& bias, const std::optional<Tensor>& given_residual, const BatchNormState& norm,
                        const NormPlan& plan) {
    RECORD_FUNCTION("lockstep::batch_norm", {input});
    const Tensor x = dense_channels(input);
    const Tensor residual = dense_channels(given_residual.value_or(Tensor()));
    const Tensor statistics = weight.new_empty({4, x.size(1)});
    Tensor y = at::empty_like(x);

    cpu::table().batch_norm_forward(plan.describe(x, y, statistics),
                                    {.weight = weight.const_data_ptr<float>(),
                                     .bias = bias.const_data_ptr<float>(),
                                     .running_mean = norm.running_mean.data_ptr<float>(),
                                     .running_variance = norm.running_variance.data_ptr<float>(),
                                     .momentum = norm.momentum,
                                     .epsilon = norm.epsilon,
                                     .own_statistics = plan.own_statistics},
                                    pointer_or_null(residual));
    clear_after(y, plan.used * x.size(1));

    context->save_for_backward({x, plan.needs_output() ? y : Tensor(), statistics});
    save_value(context, plan);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    // This must come before anything else takes a reference to the gradient.
    const bool may_overwrite_dy = is_sole_reference(gradients[0]);
    RECORD_FUNCTION("lockstep::batch_norm_backward", {gradients[0]});

    const auto saved = context->get_saved_variables();
    const auto& plan = saved_value<NormPlan>(context);
    const Tensor& x = saved[0];
    const Tensor& y = saved[1];
    const Tensor& statistics = saved[2];

    const Tensor dy = dense_channels(gradients[0]);
    const Tensor dx = x.detach();  // The gradient is written over the input.
    const Tensor dweight = statistics.new_empty(x.size(1));
    const Tensor dbias = at::empty_like(dweight);

    // `inner` is the gradient before the activation, which is also the residual's gradient. With SiLU it is stored even
    // without a residual, so that the second pass needs no exponential.
    Tensor inner;
    if (plan.needs_output() || plan.activation == Activation::kSilu) inner = may_overwrite_dy ? dy : at::empty_like(x);

    // The new version makes autograd refuse any later use of the overwritten input.
    torch::autograd::impl::bump_version(x);
    cpu::table().batch_norm_backward(plan.describe(x, y, statistics), {.dy = dy.const_data_ptr(),
                                                                       .dx = dx.data_ptr(),
                                                                       .inner = pointer_or_null(inner),
                                                                       .dweight = dweight.data_ptr<float>(),
                                                                       .dbias = dbias.data_ptr<float>(),
                                                                       .own_statistics = plan.own_statistics});
    clear_after(dx, plan.used * x.size(1));

    const Tensor dresidual = plan.needs_output() ? inner : dy;
    return {dx, dweight, dbias, plan.has_residual ? dresidual : Tensor(), {}, {}};
  }
};

}  // namespace

Tensor cpu_norm_act(const Tensor& x, const Tensor& residual, int64_t used, const BatchNormState& norm,
                    Activation activation, bool training) {
  // SiLU's derivative would need the residual again, so ATen applies it.
  if (activation == Activation::kSilu && residual.defined()) {
    return at::silu(cpu_norm_act(x, residual, used, norm, Activation::kNone, training));
  }

  TORCH_CHECK(!residual.defined() || residual.sizes() == x.sizes(), "cannot add ", residual.sizes(), " to ", x.sizes());
  const NormPlan plan{.used = used,
                      .activation = activation,
                      .own_statistics = training && used >= 2,
                      .has_residual = residual.defined()};
  return CpuNormAct::apply(x, norm.weight, norm.bias, if_defined(residual.defined() ? residual.type_as(x) : residual),
                           norm, plan);
}

}  // namespace lockstep
