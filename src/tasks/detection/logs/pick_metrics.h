// Scores predicted picks against true ones along whole wells: precision, recall and F1 at three tolerances of depth,
// and the errors in depth, dip and azimuth.
#pragma once

#include "task/scorer.h"
#include "tasks/detection/logs/tables.h"

namespace lockstep::detection {

std::vector<Metric> pick_metrics();

/// Picks of the same well and class are paired one to one within a tolerance of depth: as many as possible, and then
/// with the least error in depth. The errors are those of the pairs within 5 cm.
Json score_picks(const std::vector<PlanePick>& truth, const std::vector<PlanePick>& predicted);

/// The same for resamples of the picks' rows. The picks are paired only once, and a pair is drawn with its true pick.
Rescorer rescore_picks(const std::vector<PlanePick>& truth, const std::vector<PlanePick>& predicted);

/// Scores two tables of picks, leaving out predictions below `min_score`. Returns the number of true picks and the
/// metrics.
Json score_pick_files(const fs::path& truth, const fs::path& predictions, double min_score);

}  // namespace lockstep::detection
