// LAMB (You et al., 2020), as timm's Lamb has it: Adam's step, scaled for each tensor to the norm of its weights.
// timm's also clips the whole gradient, which here is left to `train.clip_norm`.
#pragma once

#include "optim/plain_optimizer.h"

namespace lockstep {

class Lamb : public PlainOptimizer {
 public:
  explicit Lamb(const Scope& scope) : PlainOptimizer(scope, {.lr = 1e-3, .weight_decay = 0.01}) {}

  Pair betas =
      option("betas", Pair{0.9, 0.999}, share(), "Shares kept each step of the mean gradient and of its mean square.");
  double eps = option("eps", 1e-6, within(1e-30, 1), "Added to the root mean square before dividing by it.");
  bool trust_clip = option("trust_clip", false, {}, "Limit each tensor's trust ratio to 1.");
  bool always_adapt = option("always_adapt", false, {}, "Apply the trust ratio to tensors without weight decay too.");

  [[nodiscard]] std::vector<std::string> state_names() const override { return {"exp_avg", "exp_avg_sq"}; }

 protected:
  [[nodiscard]] Updated updated(const GroupInputs& inputs) const override;

 private:
  [[nodiscard]] Tensor trust_ratios(const std::vector<Tensor>& weights, const std::vector<Tensor>& directions) const;
};

}  // namespace lockstep
