// What can be learnt from, and scored on, a table of targets that has gaps. `values` is always doubles [samples,
// targets], with NaN for a missing one.
#pragma once

#include "data/dataset.h"

namespace lockstep {

/// The `names` of the targets that have no value at all.
std::vector<std::string> targets_without_values(const Tensor& values, const std::vector<std::string>& names);

/// Refuses a training split in which a target has no value. With `legacy` (see `DataRequest`), only if none has one.
void require_learnable_targets(const Tensor& values, const std::vector<std::string>& names, bool legacy = false);

/// Refuses a split that has no values, or in which no target varies if `metric` needs that.
void require_scorable_targets(const Tensor& values, const std::string& metric, Split split);

}  // namespace lockstep
