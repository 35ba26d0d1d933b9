// `lockstep score segmentation`: the metrics of predicted masks against true ones, as two files or two folders.
#pragma once

#include "core/config/scope.h"

namespace lockstep::segmentation {

/// See `TaskKind::score_files`.
Json score_mask_files(const Scope& root, const fs::path& truth_path, const fs::path& predictions_path);

}  // namespace lockstep::segmentation
