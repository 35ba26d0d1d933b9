// `lockstep score graph`: the metrics of a table of predictions, against the truth.
#pragma once

#include "core/config/scope.h"

namespace lockstep::graph {

/// See `TaskKind::score_files`.
Json score_prediction_files(const Scope& root, const fs::path& truth_path, const fs::path& predictions_path);

}  // namespace lockstep::graph
