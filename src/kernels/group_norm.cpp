#include "kernels/group_norm.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/run_columns.h"
#include "kernels/saved_value.h"

namespace lockstep {
namespace {

/// Replaces each channel's number in [N, C] by the mean over its group.
Tensor group_means(const Tensor& numbers, int64_t groups) {
  const Tensor grouped = numbers.unflatten(1, {groups, -1});
  return grouped.mean(2, /*keepdim=*/true).expand_as(grouped).reshape_as(numbers);
}

struct CpuGroupNorm : torch::autograd::Function<CpuGroupNorm> {
  using Step = kernels::ColumnStep;

  /// `x` is [N, H, W, C]. `weight` and `bias` repeat members of `norm`, because autograd tracks only direct arguments.
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const Tensor& bias, const GroupNorm& norm) {
    // Sum the offsets from each channel's middle pixel, so that a large mean does not cost the variance its digits.
    const Tensor pivot = x.select(1, x.size(1) / 2).select(1, x.size(2) / 2).type_as(weight);
    const auto [unused, sum, squares] = run_columns(Step::kNormMoments, {.a = x, .numbers = {pivot}});

    // Join the channels' moments into those of their groups.
    const int64_t pixels = x.size(1) * x.size(2);
    const Tensor offset = sum / pixels;
    const Tensor channel_mean = pivot + offset;
    const Tensor mean = group_means(channel_mean, norm.groups);
    const Tensor spread =
        at::addcmul(squares / pixels, offset, offset, /*value=*/-1).clamp_min(0) + (channel_mean - mean).square();
    const Tensor inverse_std = (group_means(spread, norm.groups) + norm.epsilon).rsqrt();
    const Tensor scale = inverse_std * weight;
    const Tensor shift = bias.expand_as(scale).contiguous();

    // The output is clamped from below at `floor`, which is the ReLU if there is one.
    const double floor = norm.relu ? 0 : -std::numeric_limits<double>::infinity();

    context->save_for_backward({x, mean, scale, shift, inverse_std});
    context->saved_data = {{"groups", norm.groups}, {"floor", floor}};

    return run_columns(Step::kNormScale, {.a = x, .numbers = {mean, scale, shift}, .floor = floor}).out;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const Tensor& x = saved[0];
    const Tensor& mean = saved[1];
    const Tensor& scale = saved[2];
    const Tensor& shift = saved[3];
    const Tensor& inverse_std = saved[4];
    auto& data = context->saved_data;

    ColumnInputs inputs{
        .a = x, .b = packed(gradients[0]), .numbers = {mean, scale, shift}, .floor = data["floor"].toDouble()};
    const auto [unused, dbias, centred] = run_columns(Step::kNormSums, inputs);
    const Tensor dweight = centred * inverse_std;

    // `s` and `t` carry the gradient that reaches x through the group's variance and mean.
    const Tensor factor = scale / -(x.size(1) * x.size(2));
    inputs.numbers.s = group_means(dweight * factor, data["groups"].toInt()) * inverse_std;
    inputs.numbers.t = group_means(dbias * factor, data["groups"].toInt());
    return {run_columns(Step::kNormGradient, inputs).out, dweight.sum(0), dbias.sum(0), {}};
  }
};

struct FusedGroupNorm : torch::autograd::Function<FusedGroupNorm> {
  static kernels::GroupNorm describe(const GroupNorm& norm, const Tensor& statistics) {
    return {.weight = norm.weight.const_data_ptr<float>(),
            .bias = norm.bias.const_data_ptr<float>(),
            .epsilon = static_cast<float>(norm.epsilon),
            .groups = static_cast<int>(norm.groups),
            .relu = norm.relu,
            .statistics = statistics.data_ptr<float>()};
  }

  /// The weight and the bias repeat members of `norm`, because autograd tracks only direct arguments.
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, const Tensor& /*weight*/,
                        const Tensor& /*bias*/, const GroupNorm& norm) {
    const Tensor x = packed(input);
    const Tensor statistics = new_floats(x, {x.size(0), 2, x.size(3)});

    Tensor y = at::empty_like(x);
    kernels::group_norm_forward(column_shape(x, x.size(0)), {.a = x.data_ptr(), .b = nullptr, .out = y.data_ptr()},
                                describe(norm, statistics), stream_of(x));

    context->save_for_backward({x, statistics});
    save_value(context, norm);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const kernels::GroupNorm layer = describe(saved_value<GroupNorm>(context), saved[1]);
    const auto [dx, dweight, dbias] =
        run_channel_layer_backward(kernels::group_norm_backward, layer, saved[0], gradients[0]);
    return {dx, dweight, dbias, {}};
  }
};

}  // namespace

Tensor group_norm_act(const Tensor& x, const GroupNorm& norm, Backend backend) {
  if (backend != Backend::kTwin) {
    const Tensor pixels = x.permute({0, 2, 3, 1}).contiguous();
    const Tensor y = backend == Backend::kKernel ? FusedGroupNorm::apply(pixels, norm.weight, norm.bias, norm)
                                                 : CpuGroupNorm::apply(pixels, norm.weight, norm.bias, norm);
    return y.permute({0, 3, 1, 2});
  }

  const Tensor y = at::group_norm(x, norm.groups, norm.weight, norm.bias, norm.epsilon);
  return norm.relu ? y.relu_() : y;
}

}  // namespace lockstep
