// What is decided once a step, on the device, between the sum of the gradients and the update.
#pragma once

#include <optional>

#include "kernels/backend.h"

namespace lockstep {

struct StepTotals {
  Tensor gradients;  ///< Flat, and still multiplied by the loss scale.
  Tensor losses;
  Tensor buffer_changes, buffers;
  double buffer_share;  ///< Of the changes, which are sums over the micro-batches.
  Tensor counters;      ///< int64: they count the steps that are taken.
  std::optional<double> clip_norm;
  Tensor loss_scale, steps_at_scale;  ///< Undefined unless fp16.
  int64_t growth_interval;
};

/// All are scalars but the first.
struct Verdict {
  Tensor outcome;      ///< [3]: the gradient's norm, 1 if the step is skipped, and the loss scale that it used.
  Tensor skip, taken;  ///< Floats: one of them is 1, and the other 0.
  Tensor divisor;      ///< Unscales and clips the gradients. Undefined for 1.
};

/// A step is skipped unless all its totals are finite. This also moves the buffers, the counters and the loss scale.
Verdict judge_step(const StepTotals& step, Backend backend);

}  // namespace lockstep
