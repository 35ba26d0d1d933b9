// The bookkeeping of a hyperparameter search: which trial to run next, and what each trial's scores mean. An engine
// (engines.h) does the running. The state is kept in the journal, so a sweep that is interrupted can be continued.
#pragma once

#include <set>

#include "commands/commands.h"
#include "core/lock.h"
#include "report/metrics_reader.h"
#include "sweep/asha.h"
#include "sweep/config.h"
#include "sweep/journal.h"
#include "sweep/space.h"

namespace lockstep::sweep {

/// A process that a signal has ended reports this plus the signal's number as its exit code.
inline constexpr int kSignalExitBase = 128;

/// The arguments of `lockstep sweep`.
struct Request {
  TrainRequest train;
  std::string engine = "local";
  std::optional<int64_t> only_trial;  ///< Set by --trial, for one task of a job array.
  bool retry_failed = false;
};

/// A trial that an engine is to run.
struct Assignment {
  int64_t trial;
  std::vector<std::string> words;  ///< The `lockstep train` command. The engine adds the ranks and the device.
  fs::path folder;
  fs::path log;
};

class Sweep {
 public:
  /// Checks the config and the data, and opens or continues the journal.
  Sweep(const Context& context, const Request& request);

  [[nodiscard]] const SweepConfig& config() const { return config_; }
  [[nodiscard]] const Journal& journal() const { return journal_; }
  [[nodiscard]] const fs::path& folder() const { return folder_; }

  /// Counts the trials. With R replicates and C combinations of the grids, trial N is replicate (N mod R) of setting
  /// (N div R), and setting S takes combination (S mod C).
  [[nodiscard]] int64_t size() const;

  /// Returns the next trial that has not ended and has a valid config. Each of its ranks will use this many `threads`.
  std::optional<Assignment> next(int64_t threads);

  /// Takes in a running trial's new scores. Returns false once the trial is to be pruned.
  bool collect(int64_t number);

  /// Records that a trial's process has ended. `printed` is the output of its `--json`. A trial that was stopped but
  /// not pruned stays open, and the next launch continues it.
  void end(int64_t number, int exit_code, const std::string& printed);

  /// Counts the trials that this launch was asked for and that have not ended.
  [[nodiscard]] int64_t left() const;

 private:
  /// This launch is asked for the trials from the first to the last, inclusive.
  [[nodiscard]] int64_t first_trial() const { return request_.only_trial.value_or(0); }
  [[nodiscard]] int64_t last_trial() const { return request_.only_trial.value_or(size() - 1); }

  /// A score times this is higher when it is better.
  [[nodiscard]] double sign() const { return journal_.header().at("higher_is_better") ? 1 : -1; }

  [[nodiscard]] TrainRequest request_for(const Json& values) const;

  // These open the sweep.
  [[nodiscard]] Json check_a_trial() const;
  [[nodiscard]] Json identity() const;
  void claim_folder();
  void open_journal();
  void reopen_failed();

  // These check that the trials can be ranked together. They are in comparable.cpp.
  void refuse_futile_keys() const;
  void check_split_keys(const Json& found) const;
  void require_same_data(const Json& found) const;
  [[nodiscard]] std::string why_not_comparable(int64_t number, const std::string& val_samples) const;

  // These start a trial. Like each function named `record_...`, `record_start` must run within `Journal::update`.
  [[nodiscard]] Point ask_optuna(int64_t setting) const;
  [[nodiscard]] std::string setting_as_text(const Point& point, int64_t setting) const;
  [[nodiscard]] bool repeats_a_setting(const Point& point, int64_t setting);
  [[nodiscard]] Point choose_point(int64_t setting);
  void record_start(int64_t trial);
  [[nodiscard]] bool try_to_claim(int64_t trial);
  [[nodiscard]] std::optional<Assignment> assign(int64_t trial, const fs::path& out, int64_t threads);

  // These take in a trial's results.
  [[nodiscard]] double best_of(int64_t trial, int64_t evaluations) const;
  bool judge(int64_t trial, int64_t evaluations, double value);
  void record_score(int64_t number, const Series& scores);
  void record_end(int64_t number, int exit_code, const Json& result);

  const Context& context_;
  const Request& request_;
  Value given_;
  SweepConfig config_;
  Space space_;
  fs::path folder_;
  std::optional<FileLock> lock_;
  Journal journal_;

  int64_t next_ = 0;                          // The trial that `next` looks at first.
  std::map<int64_t, MetricsReader> metrics_;  // Each running trial has a reader of its metrics.jsonl.
  std::map<int64_t, FileLock> claims_;        // Each running trial is locked against other processes.

  std::map<int64_t, Asha> pruners_;  // Each replicate has its own, since some folds are harder than others.
  size_t judged_ = 0;                // How many of the journal's evaluations the pruners have seen.

  std::map<std::string, int64_t> settings_by_text_;  // Maps `setting_as_text` to the number of the setting.
  std::set<int64_t> indexed_trials_;                 // The trials whose settings are in that map.
};

/// Runs `lockstep sweep`, and returns the sweep's summary.
Json run_sweep(const Context& context, const Request& request);

}  // namespace lockstep::sweep
