// Adam and AdamW, as torch.optim has them. The fused `update` kernel does the arithmetic.
#pragma once

#include "optim/optimizer.h"

namespace lockstep {

/// With `kDecoupled`, the weight decay shrinks the weights directly. Without it, it is added to the gradient.
template <bool kDecoupled>
struct AdamFamily : Optimizer {
  explicit AdamFamily(const Scope& scope) : Optimizer(scope, {.lr = 1e-3, .weight_decay = kDecoupled ? 0.01 : 0}) {}

  Pair betas =
      option("betas", Pair{0.9, 0.999}, share(), "Shares kept each step of the mean gradient and of its mean square.");
  double eps = option("eps", 1e-8, within(1e-30, 1), "Added to the root mean square before dividing by it.");
  bool amsgrad = option("amsgrad", false, {}, "Divide by the greatest mean square so far.");

  [[nodiscard]] std::vector<std::string> state_names() const override {
    std::vector<std::string> names{"exp_avg", "exp_avg_sq"};
    if (amsgrad) names.emplace_back("max_exp_avg_sq");
    return names;
  }

  void step(const GroupInputs& inputs) const override {
    using enum kernels::UpdateRule::Kind;
    const kernels::UpdateRule rule{
        .kind = kDecoupled ? kAdamW : kAdam, .momentum = betas[0], .square_momentum = betas[1], .epsilon = eps};
    update(rule, inputs, backend_for(Kernel::kUpdate, inputs.gradients));
  }
};

using Adam = AdamFamily</*kDecoupled=*/false>;
using AdamW = AdamFamily</*kDecoupled=*/true>;

}  // namespace lockstep
