#pragma once

#include <deque>

#include "run/profiler.h"
#include "run/validator.h"

namespace lockstep {

/// The one training loop. Every rank runs it, and takes each decision from values that all ranks share.
class Trainer {
 public:
  Trainer(Job& job, Group& group, RunFolder& folder, RunRecord record, const MakeRecorder& make_recorder);

  /// Takes over the whole state of this run's own checkpoint.
  void resume(const Checkpoint& checkpoint);

  /// Takes over another run's weights, optimizer state and place in the data, but none of its scores or logs.
  void branch(const Checkpoint& checkpoint);

  /// Trains until the run is finished or stopped, and returns its summary.
  Json run(bool profile);

 private:
  enum class Outcome : uint8_t { kFinished, kStopped };

  Outcome train();
  void advance_profiler();
  void read_results(size_t leave);
  [[nodiscard]] const char* reason_to_stop_early() const;
  bool validate();
  bool close();
  bool average_the_best();
  [[nodiscard]] TensorMap state();
  void share_failed_graphs();
  void save();
  void conclude(const Json& summary);
  [[nodiscard]] Json last_score() const;
  [[nodiscard]] Json summary(const char* status) const;

  Job& job_;
  const RunConfig& config_;
  Group& group_;
  RunFolder& folder_;
  RunRecord record_;
  const RunIdentity& identity_ = record_.run;
  Step step_;
  KBest k_best_;
  Validator validator_;
  Clock clock_;  // Of the steps queued; `progress_` follows as their results are read.
  Progress progress_;
  std::unique_ptr<StepLog> log_;
  std::deque<QueuedStep> queued_;
  Votes agreed_;
  TensorMap best_;
  Json tuned_, test_, averages_;
  int64_t saved_step_ = -1;
  double earlier_seconds_ = 0;
  Stopwatch running_;
  std::optional<Profiler> profiler_;
  std::optional<Reporter> reporter_;
};

}  // namespace lockstep
