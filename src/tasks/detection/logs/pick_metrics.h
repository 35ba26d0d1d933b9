// How well predicted picks agree with true ones, along whole wells.
#pragma once

#include "task/task.h"
#include "tasks/detection/logs/tables.h"

namespace lockstep::detection {

std::vector<Metric> pick_metrics();

/// Picks of one well and class are paired one to one within a tolerance of depth: as many as can be, and then with the
/// least error in depth. The errors are those of the pairs at 5 cm.
Json score_picks(const std::vector<PlanePick>& truth, const std::vector<PlanePick>& predicted);

/// The number of true picks, and the metrics.
Json score_pick_files(const fs::path& truth, const fs::path& predictions, double min_score);

}  // namespace lockstep::detection
