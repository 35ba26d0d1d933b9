// Chooses the watershed's thresholds on the validation split, at the end of a run.
#pragma once

#include "tasks/nuclei/tile_scorer.h"

namespace lockstep::nuclei {

/// Searches those that the config has left open: first the foreground's, and then the markers'.
Tuned search_thresholds(const TileScorer::Setting& setting, const EvaluateValidation& evaluate_validation);

}  // namespace lockstep::nuclei
