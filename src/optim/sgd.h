// Stochastic gradient descent with momentum, as torch.optim.SGD has it. The fused `update` kernel does the arithmetic.
#pragma once

#include "optim/optimizer.h"

namespace lockstep {

struct Sgd : Optimizer {
  explicit Sgd(const Scope& scope) : Optimizer(scope, {.lr = 0.05, .weight_decay = 5e-4}) {
    if (nesterov && (momentum == 0 || dampening != 0))
      scope["nesterov"].complain("it needs momentum above 0 and no dampening");
  }

  double momentum = option("momentum", 0.9, share(), "Share of the velocity kept each step.");
  double dampening = option("dampening", 0.0, share(), "Share of the gradient left out of the velocity.");
  bool nesterov = option("nesterov", false, {}, "Use Nesterov's momentum.");

  [[nodiscard]] std::vector<std::string> state_names() const override {
    if (momentum == 0) return {};
    return {"momentum_buffer"};
  }

  void step(const GroupInputs& inputs) const override {
    const kernels::UpdateRule rule{
        .kind = kernels::UpdateRule::Kind::kSgd, .momentum = momentum, .dampening = dampening, .nesterov = nesterov};
    update(rule, inputs, backend_for(Kernel::kUpdate, inputs.gradients));
  }
};

}  // namespace lockstep
