// Ranks a sweep's trials and presents the results. All of it is worked out from the sweep's folder alone.
#pragma once

#include "sweep/journal.h"
#include "sweep/space.h"

namespace lockstep::sweep {

/// One choice of hyperparameters. Its trials are replicates, which differ only in their seed, fold or split.
struct Setting {
  std::vector<int64_t> trials;
  Json values;             ///< The value of each key of the space, but for those in which the replicates differ.
  std::string status;      ///< This is "finished" if all its trials are, and otherwise the status of one that is not.
  double mean = NAN;       ///< The mean of the trials' best scores.
  double deviation = NAN;  ///< The standard deviation of those scores, if there are several.

  [[nodiscard]] bool has_result() const { return status == "finished" || status == "pruned"; }
};

/// Returns the settings with the best first. Those with a replicate that is unfinished or has failed come last.
std::vector<Setting> rank_settings(const Journal& journal, const Space& space);

/// Returns one line with a trial's status and score, and its values or the cause of its failure.
std::string describe_trial(const Journal& journal, int64_t number);

/// Returns a table for the terminal, with the trials that are running and the best so far. The sweep has `size` trials.
std::string live_table(const Journal& journal, int64_t size);

/// Writes trials.csv, settings.csv, best.yaml and report.html, and returns a summary. While the sweep is `running`, the
/// page reloads itself.
Json write_results(const fs::path& folder, bool running);

}  // namespace lockstep::sweep
