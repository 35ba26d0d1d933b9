// A job is a config made ready on this machine: the data is read and split, the config is settled, and the model is on
// the device. Training, `check`, `eval` and `predict` all start by making one.
#pragma once

#include "job/batch_plan.h"
#include "job/model_state.h"
#include "job/settle.h"
#include "task/load_pretrained.h"

namespace lockstep {

class Job {
 public:
  /// Settles `config`, which must outlive the job.
  Job(RunConfig& config, const Device& device, const Placement& placement, JobStart start = {});

  /// Refuses what would only fail in training.
  void check_trainable() const;

  /// The part of that which depends on the size of the micro-batches.
  void check_batches() const;

  /// Keeps the data ready for training, on the device if it fits.
  void place_data() const { dataset->place(catalog->splits().all(), workers); }

  /// Whether the size of a micro-batch is lockstep's to choose.
  [[nodiscard]] bool micro_batch_is_open() const { return !config.train.micro_batch_size; }
  void set_micro_batch_size(int64_t size);

  /// The clock at the start of a run.
  [[nodiscard]] Clock clock() const { return {0, 0, plan.step_sizes(), std::ssize(samples(Split::kTrain))}; }

  [[nodiscard]] const SampleIds& samples(Split split) const { return catalog->splits()[split]; }
  [[nodiscard]] SampleStream stream() const { return catalog->stream(config.train.batch_size, config.seed); }

  /// The task's metric of this name, which must be one that it has.
  [[nodiscard]] Metric metric(const std::string& name) const;

  /// The model and then the objective, on a prepared batch.
  [[nodiscard]] Loss loss(const TensorMap& batch, const Tensor& counts) const {
    return task.objective->loss(task.model.forward(batch), batch, counts);
  }

  [[nodiscard]] int64_t parameter_count() const;

  /// What to store with the weights.
  [[nodiscard]] RunIdentity identity() const;

  const RunConfig& config;
  const Device& device;
  const Placement placement;
  const int64_t workers;  ///< Threads that read and decode the data.

  const std::optional<EarlierSplit> earlier_split;  ///< Of the run whose weights it has.
  const std::shared_ptr<Dataset> dataset;
  const std::unique_ptr<const Catalog> catalog;
  const Task task;
  ModelState model;
  std::optional<LoadReport> loaded;  ///< What became of the pretrained weights.

  // On a GPU, `fit_batches` (step/memory_fit.h) lowers these sizes until the batches fit.
  int64_t micro_batch_size;
  int64_t eval_batch_size;
  BatchPlan plan;

  /// Frees memory when an evaluation has run out of it, and says whether it could.
  std::function<bool()> make_room = [] { return false; };

 private:
  Job(const RunConfig& config, const Device& device, const Placement& placement, Settled settled);

  [[nodiscard]] BatchPlan plan_batches() const;
  void load(const Pretrained& weights);
  void warn_of_an_odd_schedule() const;
};

}  // namespace lockstep
