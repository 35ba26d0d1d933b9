// Decides on the device whether a step is taken or skipped, and by how much its gradients are unscaled and clipped.
// This runs once per step, between the sum of the gradients and the update.
#pragma once

#include <optional>

#include "kernels/backend.h"

namespace lockstep {

/// The sums of one step over all micro-batches and ranks, and the state that the verdict updates.
struct StepTotals {
  Tensor gradients;  ///< Flat, and still multiplied by the loss scale.
  Tensor losses;
  Tensor buffer_changes, buffers;
  double buffer_share;  ///< Scales the changes, which are sums over the micro-batches.
  Tensor counters;      ///< int64: they count the steps that are taken.
  std::optional<double> clip_norm;
  Tensor loss_scale, steps_at_scale;  ///< Undefined unless the precision is fp16.
  int64_t growth_interval;
};

/// What `judge_step` decided. All members but `outcome` are scalars.
struct Verdict {
  Tensor outcome;      ///< [3]: the gradient's norm, 1 if the step is skipped, and the loss scale that it used.
  Tensor skip, taken;  ///< Floats: one of them is 1, and the other 0.
  Tensor divisor;      ///< Unscales and clips the gradients. Undefined for 1.
};

/// Decides to skip the step unless all its totals are finite. It also updates the buffers, the counters and the loss
/// scale.
Verdict judge_step(const StepTotals& step, Backend backend);

}  // namespace lockstep
