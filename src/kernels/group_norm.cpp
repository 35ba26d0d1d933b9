#include "kernels/group_norm.h"

#include <torch/csrc/autograd/custom_function.h>

namespace lockstep {
namespace {

/// [N, C], with each channel's number replaced by the mean over its group.
Tensor group_means(const Tensor& numbers, int64_t groups) {
  const Tensor grouped = numbers.unflatten(1, {groups, -1});
  return grouped.mean(2, /*keepdim=*/true).expand_as(grouped).reshape_as(numbers);
}

struct GroupNormAct : torch::autograd::Function<GroupNormAct> {
  using Step = kernels::ColumnStep;

  /// `x` is [N, H, W, C]. `weight` and `bias` repeat members of `norm`, because autograd tracks only direct arguments.
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const Tensor& bias, const GroupNorm& norm, Backend backend) {
    // Offsets from each channel's middle pixel are summed, so that a large mean does not take the variance's digits.
    const Tensor pivot = x.select(1, x.size(1) / 2).select(1, x.size(2) / 2).type_as(weight);
    const auto [unused, sum, squares] = run_columns(Step::kNormMoments, backend, {x, {}, {pivot}});
    const int64_t pixels = x.size(1) * x.size(2);
    const Tensor offset = sum / pixels, own_mean = pivot + offset, mean = group_means(own_mean, norm.groups);
    const Tensor spread = at::addcmul(squares / pixels, offset, offset, -1).clamp_min(0) + (own_mean - mean).square();
    const Tensor inverse = (group_means(spread, norm.groups) + norm.epsilon).rsqrt(), scale = inverse * weight,
                 shift = bias.expand_as(scale).contiguous();
    const double floor = norm.relu ? 0 : -std::numeric_limits<double>::infinity();
    context->save_for_backward({x, mean, scale, shift, inverse});
    context->saved_data = {{"loop", backend == Backend::kLoop}, {"groups", norm.groups}, {"floor", floor}};
    return run_columns(Step::kNormScale, backend, {x, {}, {mean, scale, shift}, floor}).out;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const Tensor &x = saved[0], &scale = saved[2], &inverse = saved[4];
    auto& data = context->saved_data;
    const Backend backend = data["loop"].toBool() ? Backend::kLoop : Backend::kKernel;
    ColumnInputs inputs{x, packed(gradients[0]), {saved[1], scale, saved[3]}, data["floor"].toDouble()};
    const auto [unused, dbias, centred] = run_columns(Step::kNormSums, backend, inputs);
    const Tensor dweight = centred * inverse, share = scale / -(x.size(1) * x.size(2));
    inputs.numbers.s = group_means(dweight * share, data["groups"].toInt()) * inverse;
    inputs.numbers.t = group_means(dbias * share, data["groups"].toInt());
    return {run_columns(Step::kNormGradient, backend, inputs).out, dweight.sum(0), dbias.sum(0), {}, {}};
  }
};

}  // namespace

Tensor group_norm_act(const Tensor& x, const GroupNorm& norm, Backend backend) {
  if (backend != Backend::kTwin)
    return GroupNormAct::apply(x.permute({0, 2, 3, 1}).contiguous(), norm.weight, norm.bias, norm, backend)
        .permute({0, 3, 1, 2});
  const Tensor y = at::group_norm(x, norm.groups, norm.weight, norm.bias, norm.epsilon);
  return norm.relu ? y.relu_() : y;
}

}  // namespace lockstep
