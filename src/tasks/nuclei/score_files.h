// `lockstep score nuclei`: the metrics of predicted maps against true ones, both as .npy stacks.
#pragma once

#include "core/config/scope.h"

namespace lockstep::nuclei {

/// See `TaskKind::score_files`.
Json score_map_files(const Scope& root, const fs::path& truth_path, const fs::path& predictions_path);

}  // namespace lockstep::nuclei
