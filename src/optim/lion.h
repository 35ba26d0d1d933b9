// Lion (Chen et al., 2023): each weight moves by the learning rate, against the sign of a smoothed gradient.
#pragma once

#include "optim/plain_optimizer.h"

namespace lockstep {

struct Lion : PlainOptimizer {
  explicit Lion(const Scope& scope) : PlainOptimizer(scope, {.lr = 1e-4, .weight_decay = 0}) {}

  Pair betas = option("betas", Pair{0.9, 0.99}, share(),
                      "Shares of the mean gradient in the direction of a step, and in the next mean gradient.");

  [[nodiscard]] std::vector<std::string> state_names() const override { return {"exp_avg"}; }

 protected:
  [[nodiscard]] Updated updated(const GroupInputs& inputs) const override {
    const Tensor& mean_gradient = inputs.state[0];
    const Tensor direction = mean_gradient.lerp(inputs.gradients, 1 - betas[0]).sign_();
    const Tensor decayed = inputs.parameters * (1 - inputs.rate * inputs.weight_decay);

    return {.parameters = decayed - inputs.rate * direction,
            .state = {mean_gradient.lerp(inputs.gradients, 1 - betas[1])}};
  }
};

}  // namespace lockstep
