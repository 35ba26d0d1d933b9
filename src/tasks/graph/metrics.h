#pragma once

#include "tasks/graph/data/targets.h"

namespace lockstep::graph {

/// The sum over the `known` entries of [graphs, targets]. The others of `y` must be finite.
Tensor summed_loss(const std::string& name, const Tensor& outputs, const Tensor& y, const Tensor& known);

/// Each metric of each target over its known rows, and their plain means over the targets for which they are defined.
/// `values` are those of `target_values`; `predictions` are logits, a class's index, or amounts. Both [graphs,
/// targets].
Json score_targets(const DataOptions& options, const Tensor& values, const Tensor& predictions,
                   const std::vector<std::string>& unscored = {});

}  // namespace lockstep::graph
