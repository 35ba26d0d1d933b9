#include "kernels/shared_norm.h"

#include <torch/csrc/autograd/custom_function.h>

namespace lockstep {
namespace {

NormSharing::Sum& sum_of_this_thread() {
  thread_local NormSharing::Sum sum;
  return sum;
}

/// Lets the autograd context keep the summing function for the backward pass.
struct HeldSum : torch::CustomClassHolder {
  NormSharing::Sum sum;
};

struct SharedBatchNorm : torch::autograd::Function<SharedBatchNorm> {
  static constexpr std::array<int64_t, 3> kAllButChannels{0, 2, 3};

  /// `weight` and `bias` repeat members of `norm`, because autograd tracks only direct arguments.
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const Tensor& bias, const BatchNormState& norm, const NormSharing::Sum& sum) {
    const auto [local_variance, local_mean] = at::var_mean(x.type_as(weight), kAllButChannels, /*unbiased=*/false);
    // Sum the count, the values and their squares over the ranks. This is done in float64, so that the mean square
    // keeps the variance's digits.
    const Tensor centre = local_mean.to(at::kDouble);
    const Tensor totals =
        at::stack({at::ones_like(centre), centre, local_variance + centre.square()}) * (x.numel() / x.size(1));
    sum(totals);

    const Tensor count = totals[0].type_as(weight);
    const Tensor mean = (totals[1] / totals[0]).type_as(weight);
    const Tensor variance = (totals[2] / totals[0] - (totals[1] / totals[0]).square()).clamp_min(0).type_as(weight);

    // The running variance is the unbiased one, as in PyTorch.
    norm.running_mean.lerp_(mean, norm.momentum);
    norm.running_variance.lerp_(variance * count / (count - 1), norm.momentum);

    context->save_for_backward({x, weight, mean, (variance + norm.epsilon).rsqrt(), count});
    auto held = c10::make_intrusive<HeldSum>();
    held->sum = sum;
    context->saved_data["sum"] = c10::IValue::make_capsule(std::move(held));

    return at::batch_norm(x, weight, bias, mean, variance, /*training=*/false, /*momentum=*/0, norm.epsilon,
                          /*cudnn_enabled=*/true);
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const Tensor& x = saved[0];
    const Tensor& weight = saved[1];
    const Tensor& mean = saved[2];
    const Tensor& inverse_std = saved[3];
    const Tensor& count = saved[4];

    const auto by_channel = [](const Tensor& values) { return values.view({-1, 1, 1}); };
    const Tensor dy = gradients[0].type_as(weight);
    const Tensor normalised = (x - by_channel(mean)) * by_channel(inverse_std);
    const Tensor dbias = dy.sum(kAllButChannels);
    const Tensor dweight = (dy * normalised).sum(kAllButChannels);

    // The gradient through the statistics needs the means of dy and of dy * normalised over all ranks.
    const Tensor means = at::stack({dbias, dweight}) / count;
    static_cast<const HeldSum&>(*context->saved_data["sum"].toCapsule()).sum(means);
    const Tensor dx =
        (dy - by_channel(means[0]) - normalised * by_channel(means[1])) * by_channel(weight * inverse_std);
    return {dx.type_as(x), dweight, dbias, {}, {}};  // The step adds up the ranks' gradients of the parameters.
  }
};

}  // namespace

NormSharing::NormSharing(Sum sum) : before_(std::move(sum_of_this_thread())) { sum_of_this_thread() = std::move(sum); }

NormSharing::~NormSharing() { sum_of_this_thread() = std::move(before_); }

const NormSharing::Sum& NormSharing::current() { return sum_of_this_thread(); }

Tensor shared_batch_norm(const Tensor& x, const BatchNormState& norm, const NormSharing::Sum& sum) {
  return SharedBatchNorm::apply(x, norm.weight, norm.bias, norm, sum);
}

}  // namespace lockstep
