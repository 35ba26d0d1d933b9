#pragma once

#include <memory>

#include "data/catalog.h"
#include "distributed/group.h"
#include "job/batch_plan.h"
#include "job/model_state.h"

namespace lockstep {

/// Data to run a trained model on, in place of the data of its config.
struct OtherData {
  std::vector<fs::path> roots;
  bool labelled;
};

/// Whether the weights start afresh, and so from `model.pretrained`, or are about to be replaced by stored ones.
enum class Start : uint8_t { kFresh, kStored };

/// A config made ready on this machine: the data read and split, every `auto` settled, the model built on the device.
struct Job {
  /// `stored_split` is that of the run whose weights are about to be loaded.
  Job(RunConfig& config, const Device& device, const Placement& placement, Start start = Start::kFresh,
      const std::optional<OtherData>& other = {}, std::optional<EarlierSplit> stored_split = {});

  /// Refuses what would only fail in training.
  void check_trainable() const;
  void check_batches() const;

  /// Moves the data to the device if it fits.
  void place_data();

  void set_micro_batch(int64_t size);

  /// The start of a run.
  [[nodiscard]] Clock clock() const { return {0, 0, plan.step_sizes(), std::ssize(catalog.splits()[Split::kTrain])}; }

  [[nodiscard]] SampleStream stream() const { return catalog.stream(config.train.batch_size, config.seed); }

  [[nodiscard]] int64_t parameter_count() const;

  /// What to store with the weights.
  [[nodiscard]] RunIdentity identity() const;

  /// The opening summary: first the data and the model, and then the device and the steps.
  void introduce() const;
  void announce_steps() const;

  RunConfig& config;
  const Device& device;
  Placement placement;
  bool micro_batch_is_open;  ///< Whether its size is only a first guess.
  int64_t workers;
  std::optional<Pretrained> pretrained;  ///< Only while the job is being made.
  std::optional<EarlierSplit> earlier;   ///< Of the run whose weights it has.
  std::unique_ptr<Dataset> dataset;
  Catalog catalog;
  BatchPlan plan;
  std::unique_ptr<Task> task;
  ModelState model;
  std::optional<LoadReport> loaded;

  /// Frees memory when an evaluation has run out of it, and says whether it could.
  std::function<bool()> make_room = [] { return false; };
};

}  // namespace lockstep
