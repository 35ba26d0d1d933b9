// Unscale or clip, step the optimizer and move the average: one pass over a group of parameters.
#pragma once

#include <vector>

#include "kernels/backend.h"

namespace lockstep {

/// Scalars are on the device. All other tensors are flat and equally long.
struct UpdateInputs {
  Tensor parameters, gradients;
  std::vector<Tensor> state;  ///< What the rule has of: the velocity, the mean square, and its greatest so far.
  Tensor divisor;             ///< Of the gradients, which may be overwritten. Undefined for 1.
  Tensor rate;
  double weight_decay;
  Tensor updates;            ///< A float: the updates made so far, this one included.
  Tensor skip;               ///< A float: 1 leaves everything as it is.
  Tensor average;            ///< May be undefined.
  double average_share = 0;  ///< Of the new parameters in the average.
};

/// The twin is ATen's fused SGD and Adam, between a division and a `lerp`.
void update(const kernels::UpdateRule& rule, const UpdateInputs& in, Backend backend);

/// The last part of `update` alone, for values that no optimizer moves.
inline void move_average(const Tensor& average, const Tensor& values, double share, const Tensor& skip) {
  average.lerp_(values, (1 - skip.type_as(values)) * share);
}

}  // namespace lockstep
