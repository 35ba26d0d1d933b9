// The one training loop, which every task runs on. It takes steps, validates, saves checkpoints and decides when to
// end.
#pragma once

#include <deque>

#include "run/final_results.h"
#include "run/profiler.h"
#include "run/reporter.h"

namespace lockstep {

/// Every rank runs the loop, and takes each decision from values that all ranks share.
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

  // The loop.
  Outcome train();
  void validate_if_due();
  [[nodiscard]] bool is_done() const;
  [[nodiscard]] const char* reason_to_stop_early() const;
  [[nodiscard]] bool checkpoint_is_due() const;
  void save_checkpoint();
  void train_one_step(Loader& loader);

  // Its parts.
  void validate();
  Votes cast_votes();
  void read_results(size_t leave_queued);
  void share_failed_graphs();
  [[nodiscard]] TensorMap state();

  // Before and after it.
  void start_reporting(bool profile);
  Outcome finish();
  void conclude(const Json& summary);
  [[nodiscard]] Json last_score() const;
  [[nodiscard]] Json best_scores() const;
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
  LabelAudit audit_;
  FinalResults results_;

  Clock clock_;        // It counts the steps that are queued.
  Progress progress_;  // It follows the clock as their results are read.
  int64_t last_step_ = 0;
  int64_t saved_step_ = -1;
  std::deque<QueuedStep> queued_;
  Votes agreed_;  // What any rank has asked for, as far as the results have been read.
  TensorMap best_weights_;

  double earlier_seconds_ = 0;  // Of the launches before this one.
  Stopwatch running_, since_timed_save_;
  std::unique_ptr<StepLog> log_;
  std::optional<Profiler> profiler_;
  std::optional<Reporter> reporter_;
};

}  // namespace lockstep
