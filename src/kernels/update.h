// The optimizer's step for one group of parameters. One pass unscales and clips the gradients, applies SGD or Adam, and
// updates the moving average of the weights.
#pragma once

#include <vector>

#include "kernels/backend.h"

namespace lockstep {

/// The inputs of `update`. The scalar tensors are on the device, and all other tensors are flat and equally long.
struct UpdateInputs {
  Tensor parameters, gradients;
  std::vector<Tensor> state;  ///< As far as the rule has them: the velocity, the mean square and its maximum.
  Tensor divisor;             ///< Divides the gradients, possibly in place. Undefined for 1.
  Tensor rate;                ///< The learning rate.
  double weight_decay;
  Tensor updates;            ///< A float: the updates made so far, this one included.
  Tensor skip;               ///< A float: 1 leaves everything as it is.
  Tensor average;            ///< May be undefined.
  double average_share = 0;  ///< The weight of the new parameters in the average.
};

/// Updates the parameters, the state and the average in place. The twin is ATen's fused SGD or Adam, between a division
/// and a `lerp`.
void update(const kernels::UpdateRule& rule, const UpdateInputs& in, Backend backend);

/// Updates only the moving average, for values that no optimizer changes.
inline void move_average(const Tensor& average, const Tensor& values, double share, const Tensor& skip) {
  average.lerp_(values, (1 - skip.type_as(values)) * share);
}

}  // namespace lockstep
