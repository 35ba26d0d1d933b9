// A sweep's journal.jsonl, which holds all that the sweep knows. Events are only ever appended to it, and several
// processes may share it.
#pragma once

#include <cmath>
#include <functional>

#include "core/files.h"
#include "core/json.h"

namespace lockstep::sweep {

inline constexpr const char* kJournalName = "journal.jsonl";
inline constexpr int64_t kJournalFormat = 2;

/// Returns the run folder of one trial.
inline fs::path trial_folder(const fs::path& sweep_folder, int64_t trial) {
  return sweep_folder / "trials" / std::to_string(trial);
}

/// The state of one trial, as the journal's events have left it.
struct Trial {
  std::vector<double> point;  ///< The quantiles that were drawn for it. See `Point` in space.h.
  Json values;                ///< The value of each key of the space.

  /// Once it has ended, this is one of finished, pruned, invalid, diverged, crashed and repeat.
  std::string status = "running";
  std::string cause;  ///< The error message, if it failed.

  std::vector<double> scores;  ///< The validation metric of the raw weights, at each evaluation.
  bool must_stop = false;      ///< Whether ASHA decided to prune it at the last of those evaluations.

  /// The best score of the raw and the averaged weights. If the journal `judges_by_last`, it is the last of `scores`.
  double best = NAN;

  /// Identifies the validation samples, as in `Catalog::report`. It is empty until the trial has ended.
  std::string val_samples;

  [[nodiscard]] bool has_ended() const { return status != "running"; }
};

class Journal {
 public:
  explicit Journal(const fs::path& folder) : path_(folder / kJournalName) {}

  /// Locks the journal, reads what other processes have added, and calls `change` before it unlocks.
  void update(const std::function<void()>& change);

  /// Appends an event. Call it only within `update`. The first event is the header.
  void add(const Json& event);

  /// Reads what other processes have added.
  void catch_up();

  /// Returns the first event, which holds the format, the metric and the config. It is null if the journal is empty.
  [[nodiscard]] const Json& header() const { return header_; }

  /// Whether trials are ranked by their last score and not their best, as they are in cross-validation. That estimates
  /// a score on new data, and picking each fold's best evaluation would bias the estimate.
  [[nodiscard]] bool judges_by_last() const;

  [[nodiscard]] const std::map<int64_t, Trial>& trials() const { return trials_; }

  /// Lists all evaluations in the order in which they were judged, each as its trial and its number there, from 1.
  [[nodiscard]] const std::vector<std::pair<int64_t, int64_t>>& evaluations() const { return evaluations_; }

 private:
  void apply(const Json& event);

  fs::path path_;
  int64_t length_ = 0;  // How many bytes of the file have been read.
  Json header_;
  std::map<int64_t, Trial> trials_;
  std::vector<std::pair<int64_t, int64_t>> evaluations_;
};

}  // namespace lockstep::sweep
