#include "kernels/pointwise.h"

#include <ATen/CPUGeneratorImpl.h>
#include <torch/csrc/autograd/custom_function.h>

#include "kernels/saved_value.h"

namespace lockstep {
namespace {

/// Returns `x` with these strides, which are dense, copying it if need be.
Tensor with_strides(const Tensor& x, at::IntArrayRef strides) {
  return x.strides() == strides ? x : at::empty_strided(x.sizes(), strides, x.options()).copy_(x);
}

struct PointwisePlan {
  cpu::Pointwise operation;
  std::vector<int64_t> strides;
  bool has_added;
};

struct CpuPointwise : torch::autograd::Function<CpuPointwise> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input,
                        const std::optional<Tensor>& given_added, const cpu::Pointwise& operation) {
    RECORD_FUNCTION("lockstep::pointwise", {input});
    const Tensor x = input.is_non_overlapping_and_dense() ? input : input.contiguous();
    const Tensor added = given_added ? with_strides(*given_added, x.strides()) : Tensor();

    Tensor y = at::empty_strided(x.sizes(), x.strides(), x.options());
    cpu::table().pointwise_forward(operation, x.const_data_ptr<float>(), pointer_or_null<float>(added),
                                   y.data_ptr<float>());

    context->save_for_backward({operation.curve == cpu::Curve::kIdentity ? Tensor() : x});
    save_value(context, PointwisePlan{operation, x.strides().vec(), added.defined()});
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    RECORD_FUNCTION("lockstep::pointwise_backward", {gradients[0]});
    const auto& plan = saved_value<PointwisePlan>(context);
    const Tensor x = context->get_saved_variables()[0];
    const Tensor dy = with_strides(gradients[0], plan.strides);

    const Tensor dx = at::empty_strided(dy.sizes(), plan.strides, dy.options());
    cpu::table().pointwise_backward(plan.operation, pointer_or_null<float>(x), dy.const_data_ptr<float>(),
                                    dx.data_ptr<float>());
    return {dx, plan.has_added ? dy : Tensor(), {}};
  }
};

}  // namespace

cpu::HashedDropout draw_hashed_dropout(double share) {
  if (share == 0) return {};

  constexpr double kDraws = cpu::HashedDropout::kLevels;
  const auto threshold = static_cast<int32_t>(share * kDraws);
  return {.key = at::detail::getDefaultCPUGenerator().get<at::CPUGeneratorImpl>()->random64(),
          .threshold = threshold,
          .scale = static_cast<float>(kDraws / (kDraws - threshold))};
}

Tensor pointwise(const Tensor& x, cpu::Curve curve, double dropout, const Tensor& added) {
  const cpu::Pointwise operation{.count = x.numel(), .curve = curve, .dropout = draw_hashed_dropout(dropout)};
  return CpuPointwise::apply(x, if_defined(added), operation);
}

}  // namespace lockstep
