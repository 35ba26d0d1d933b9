// What a sweep has found, from its folder alone.
#pragma once

#include "sweep/journal.h"
#include "sweep/space.h"

namespace lockstep::sweep {

/// The trials that differ only as replicates.
struct Setting {
  std::vector<int64_t> trials;
  Json values;                         ///< Without the replicates' keys.
  std::string status;                  ///< finished if all are; else that of one which is not.
  double mean = NAN, deviation = NAN;  ///< Of their best scores.
};

/// The best first. Those with a replicate that is unfinished or has failed come after all others.
std::vector<Setting> rank_settings(const Journal& journal, const Space& space);

/// One line.
std::string describe_trial(const Journal& journal, int64_t number);

/// For a terminal: the trials that are running, and the best so far.
std::string live_table(const Journal& journal, int64_t size);

/// Writes trials.csv, settings.csv, best.yaml and report.html, and returns a summary.
Json write_results(const fs::path& folder, bool running);

}  // namespace lockstep::sweep
