// One training step: prepare the micro-batches, sum their counts, run a pass on each, sum the results, and update the
// weights. The host only queues this work, and never waits for the device.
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
  std::vector<double> running;              ///< The objective's running metrics.
  double gradient_norm = 0, loss_scale = 1;
  bool skipped = false;
  Votes votes;  ///< Of all ranks.
};

/// The model's outputs for one of this rank's micro-batches.
struct PassOutputs {
  int64_t number;
  Download outputs;
  std::optional<Download> own_share;  ///< Under mixup or cutmix.
};

/// A step whose results may still be on their way from the device.
struct QueuedStep {
  Clock clock;
  double rate;
  Download report;
  std::vector<PassOutputs> passes;  ///< Only for a task that judges its labels.
};

/// Each pass contributes one flat vector to the sum:
///   [ gradients | changes of the buffers | loss terms and running metrics, a row per micro-batch | votes ]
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
  void run_pass(int64_t step, int64_t sweep, int64_t number, const TensorMap& batch);
  void list_state();
  [[nodiscard]] bool needs_counting() const { return objective_.description.count_size > 0; }
  TensorMap pass(const TensorMap& batch);
  TensorMap ascend();
  void descend();
  TensorMap commit();
  [[nodiscard]] Tensor losses_in(const Tensor& vector) const;

  Job& job_;
  const Objective& objective_;
  Group& group_;
  ModelState& model_;
  BatchPlan plan_;
  int64_t loss_terms_;
  int64_t terms_;  // The loss terms and the running metrics together.
  Updater updater_;
  GradientSum sum_;
  Tensor counts_;
  BackwardPass backward_;
  std::vector<PassOutputs> passes_;  // Of the step that is being queued.
  bool frozen_ = false;              // Whether this step comes before `Model::unfreeze_after`.

  // What SAM keeps of its first sweep.
  struct {
    Tensor parameters, rest, norm;
  } first_sweep_;

  // The tensors that a pass changes, and those that the update changes.
  std::vector<Tensor> pass_state_, update_state_;
  Replayer replayer_;
};

}  // namespace lockstep
