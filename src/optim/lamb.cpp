#include "optim/lamb.h"

namespace lockstep {
namespace {

/// Multiplies each of the `tensors` that lie end to end in `flat` by its own factor. Every tensor starts a row of
/// `kAlignment` elements, so one product with a factor per row serves them all.
void scale_each(const Tensor& flat, const std::vector<Tensor>& tensors, const Tensor& factors) {
  constexpr int64_t kRow = FlatLayout::kAlignment;
  std::vector<Tensor> repeated = factors.unbind();
  for (size_t i = 0; i < tensors.size(); ++i) repeated[i] = repeated[i].expand((tensors[i].numel() + kRow - 1) / kRow);

  const Tensor row_factors = at::cat(repeated).unsqueeze(1);
  flat.view({-1, kRow}).narrow(0, 0, row_factors.size(0)).mul_(row_factors);
}

}  // namespace

/// For each tensor, the norm of its weights over that of its direction, or 1 if either is 0.
Tensor Lamb::trust_ratios(const std::vector<Tensor>& weights, const std::vector<Tensor>& directions) const {
  const Tensor weight_norms = at::stack(at::_foreach_norm(weights));
  const Tensor direction_norms = at::stack(at::_foreach_norm(directions));
  const Tensor ratios = at::where((weight_norms > 0) & (direction_norms > 0), weight_norms / direction_norms, 1);
  return trust_clip ? ratios.clamp_max(1) : ratios;
}

Lamb::Updated Lamb::updated(const GroupInputs& inputs) const {
  const Tensor mean = inputs.state[0].lerp(inputs.gradients, 1 - betas[0]);
  const Tensor mean_square = (inputs.state[1] * betas[1]).addcmul_(inputs.gradients, inputs.gradients, 1 - betas[1]);

  // Both means start at 0, so this is the weight that the gradients have in them so far. A float would lose its digits.
  const Tensor updates = inputs.updates.to(at::kDouble);
  const auto filled = [&](double beta) { return 1 - at::full_like(updates, beta).pow_(updates); };
  const Tensor direction = (mean / filled(betas[0])).div_((mean_square / filled(betas[1])).sqrt_().add_(eps));

  if (inputs.weight_decay != 0) direction.add_(inputs.parameters, inputs.weight_decay);
  if (inputs.weight_decay != 0 || always_adapt) {
    const std::vector<Tensor> directions = inputs.tensors_of(direction);
    scale_each(direction, directions, trust_ratios(inputs.tensors_of(inputs.parameters), directions));
  }

  return {.parameters = inputs.parameters - direction.mul_(inputs.rate), .state = {mean, mean_square}};
}

}  // namespace lockstep
