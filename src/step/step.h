#pragma once

#include <functional>
#include <vector>

#include "distributed/gradient_sum.h"
#include "job/job.h"
#include "step/backward_pass.h"
#include "step/replayer.h"
#include "step/updater.h"

namespace lockstep {

/// Requests that ride on the gradient exchange, so that all ranks act on them at the same step.
struct Votes {
  bool stop = false, save = false;
};

struct StepResult {
  Clock clock;  ///< After the step.
  double rate = 0;
  std::vector<std::vector<double>> losses;  ///< By micro-batch and term; they add up to the step's loss.
  std::vector<double> running;              ///< The task's `running_metrics`.
  double gradient_norm = 0, loss_scale = 1;
  bool skipped = false;
  Votes votes;  ///< Of all ranks.
};

/// A step whose results may still be on their way from the device.
struct QueuedStep {
  Clock clock;
  double rate;
  Download report;
};

/// One training step: prepare, sum the counts, run the passes, sum their results, commit. It never waits for the
/// device.
///
/// Each pass contributes one flat vector to the sum:
///   [ gradients | changes of the buffers | loss terms and running metrics, a row a micro-batch | votes ]
///
/// SAM sweeps over the micro-batches twice. It takes the gradients from the second sum, and the rest from the first.
class Step {
 public:
  using NextBatch = std::function<TensorMap()>;

  Step(Job& job, Group& group, std::unique_ptr<Recorder> recorder);

  /// Queues the step that follows `clock`. `next_batch` gives this rank's loaded micro-batches in order.
  QueuedStep run(Clock clock, const NextBatch& next_batch, Votes votes);

  /// Waits for that step alone.
  [[nodiscard]] StepResult read(const QueuedStep& step) const;

  [[nodiscard]] Updater& updater() { return updater_; }
  [[nodiscard]] Replayer& replayer() { return replayer_; }

 private:
  std::vector<TensorMap> prepare_and_count(const NextBatch& next_batch);
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const;
  void run_passes(int64_t step, int64_t sweep, Votes votes, const std::function<TensorMap(int64_t)>& batch_of);
  void list_state();
  TensorMap pass(const TensorMap& batch);
  TensorMap ascend();
  void descend();
  TensorMap commit();
  [[nodiscard]] Tensor losses_in(const Tensor& vector) const;

  Job& job_;
  Group& group_;
  ModelState& model_;
  BatchPlan plan_;
  int64_t loss_terms_, terms_;  // The second includes the running metrics.
  Updater updater_;
  GradientSum sum_;
  Tensor counts_;
  BackwardPass backward_;
  bool frozen_ = false;
  struct {
    Tensor parameters, rest, norm;
  } first_sweep_;
  std::vector<Tensor> pass_state_, update_state_;  // What those phases change.
  Replayer replayer_;
};

}  // namespace lockstep
