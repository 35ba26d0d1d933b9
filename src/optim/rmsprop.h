// RMSprop, as torch.optim.RMSprop has it: each gradient is divided by the root of its running mean square.
#pragma once

#include "optim/plain_optimizer.h"

namespace lockstep {

struct RmsProp : PlainOptimizer {
  explicit RmsProp(const Scope& scope) : PlainOptimizer(scope, {.lr = 1e-2, .weight_decay = 0}) {}

  double alpha = option("alpha", 0.99, share(), "Share of the gradient's mean square kept each step.");
  double eps = option("eps", 1e-8, within(1e-30, 1), "Added to the root mean square before dividing by it.");
  double momentum = option("momentum", 0.0, share(), "Share of the velocity kept each step.");
  bool centered = option("centered", false, {}, "Divide by the gradient's deviation in place of its root mean square.");

  [[nodiscard]] std::vector<std::string> state_names() const override {
    std::vector<std::string> names{"square_avg"};
    if (centered) names.emplace_back("grad_avg");
    if (momentum > 0) names.emplace_back("momentum_buffer");
    return names;
  }

 protected:
  [[nodiscard]] Updated updated(const GroupInputs& inputs) const override {
    const Tensor gradients =
        inputs.weight_decay == 0 ? inputs.gradients : inputs.gradients.add(inputs.parameters, inputs.weight_decay);

    Tensor spread = (inputs.state[0] * alpha).addcmul_(gradients, gradients, 1 - alpha);
    std::vector<Tensor> state{spread};
    if (centered) {
      const Tensor mean = state.emplace_back(inputs.state[1].lerp(gradients, 1 - alpha));
      // Where a gradient hardly varies, rounding can take its variance below 0.
      spread = spread.addcmul(mean, mean, -1).clamp_min_(0);
    }

    Tensor direction = gradients / spread.sqrt().add_(eps);
    if (momentum > 0) state.push_back(direction.add_(inputs.state.back(), momentum));

    return {.parameters = inputs.parameters - inputs.rate * direction, .state = state};
  }
};

}  // namespace lockstep
