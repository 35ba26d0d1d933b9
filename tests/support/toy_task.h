// A task with all that classification lacks: counts that vary, shapes in buckets, two loss terms, a parameter that is
// frozen, one that gets no gradient, and state of its own. It fits y = w . x + b where most y are missing.
#pragma once

#include "train/task.h"

namespace lockstep::toy {

inline constexpr int64_t kSamples = 16, kFeatures = 3;

/// [kSamples, kFeatures] and [kSamples]; NaN marks a missing target.
Tensor inputs();
Tensor targets();

/// The registry of the one task `toy`. Its key `poison` names a sample whose input is infinite.
const TaskKinds& tasks();

}  // namespace lockstep::toy
