// What to run next, and what each trial's results mean. An engine does the running.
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

struct Request {
  TrainRequest train;
  std::string engine = "local";
  std::optional<int64_t> only_trial;
  bool retry_failed = false;
};

struct Assignment {
  int64_t trial;
  std::vector<std::string> words;  ///< The command, less what depends on the engine.
  fs::path folder, log;
};

class Sweep {
 public:
  /// Checks the config and the data, and opens or continues the journal.
  Sweep(const Context& context, const Request& request);

  [[nodiscard]] const SweepConfig& config() const { return config_; }
  [[nodiscard]] const Journal& journal() const { return journal_; }
  [[nodiscard]] const fs::path& folder() const { return folder_; }

  /// Trial N is replicate N mod R of setting N div R, which is combination (N div R) mod C of the grids.
  [[nodiscard]] int64_t size() const;

  /// The next trial that has not ended and has a valid config. Each rank is to use that many `threads`.
  std::optional<Assignment> next(int64_t threads);

  /// Takes in a running trial's new scores. False once it is to be stopped.
  bool collect(int64_t number);

  /// `printed` is what the trial's `--json` gave. One that was stopped from outside stays to be continued.
  void end(int64_t number, int exit_code, const std::string& printed);

  /// How many of the trials that this launch was asked for have not ended.
  [[nodiscard]] int64_t left() const;

 private:
  [[nodiscard]] TrainRequest request_for(const Json& values) const;
  void refuse_futile_keys() const;
  [[nodiscard]] Json check_a_trial() const;
  void check_split_keys(const Json& found) const;
  void require_same_data(const Json& found) const;
  [[nodiscard]] bool repeats_a_setting(const Point& point, int64_t setting);
  [[nodiscard]] std::string why_not_comparable(int64_t number, const std::string& val_samples) const;
  void open_journal();
  void reopen_failed();
  void start(int64_t trial);
  [[nodiscard]] Point ask_optuna(int64_t setting) const;
  [[nodiscard]] double best_of(int64_t trial, int64_t evaluations) const;
  [[nodiscard]] double sign() const { return journal_.header().at("higher_is_better") ? 1 : -1; }

  const Context& context_;
  const Request& request_;
  Value given_;
  SweepConfig config_;
  Space space_;
  fs::path folder_;
  std::optional<FileLock> lock_;
  Journal journal_;
  int64_t next_ = 0;
  std::map<int64_t, MetricsReader> metrics_;  // Of the trials that are running.
  std::map<int64_t, FileLock> claims_;        // Their locks.
  std::map<int64_t, Asha> pruners_;           // By replicate, since some folds are harder than others.
  std::map<std::string, int64_t> settings_;   // The number of each one in the journal, by its values.
  std::set<int64_t> noted_;                   // The trials whose settings those are.
  size_t judged_ = 0;                         // How many of the journal's evaluations those have seen.
};

/// Runs the trials as processes of this machine.
void run_locally(Sweep& sweep, const std::string& device, const std::function<void()>& show);

/// Runs them on Ray Tune.
void run_on_ray(Sweep& sweep, const std::string& device, const std::function<void()>& show);

/// `lockstep sweep`: returns the sweep's summary.
Json run_sweep(const Context& context, const Request& request);

}  // namespace lockstep::sweep
