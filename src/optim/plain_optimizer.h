// The base of an optimizer that is written in plain tensor operations and has no fused kernel. lion.h is an example.
#pragma once

#include "optim/optimizer.h"

namespace lockstep {

/// A subclass gives only its formula. This class unscales and clips the gradients, leaves everything as it is in a step
/// that is skipped, and moves the average.
class PlainOptimizer : public Optimizer {
 public:
  using Optimizer::Optimizer;

  void step(const GroupInputs& inputs) const override {
    if (inputs.parameters.numel() == 0) return;
    if (inputs.divisor.defined()) inputs.gradients.div_(inputs.divisor);
    const Updated next = updated(inputs);

    const Tensor skipped = inputs.skip != 0;
    inputs.parameters.copy_(at::where(skipped, inputs.parameters, next.parameters));
    for (size_t i = 0; i < next.state.size(); ++i)
      inputs.state[i].copy_(at::where(skipped, inputs.state[i], next.state[i]));

    if (inputs.average.defined()) move_average(inputs.average, inputs.parameters, inputs.average_share, inputs.skip);
  }

 protected:
  struct Updated {
    Tensor parameters;
    std::vector<Tensor> state;  ///< In the order of `state_names`. Those left off its end do not change.
  };

  /// The values after one update, as new tensors. The gradients of `inputs` are ready to use.
  [[nodiscard]] virtual Updated updated(const GroupInputs& inputs) const = 0;
};

}  // namespace lockstep
