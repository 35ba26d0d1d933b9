// Settling a config: giving every `auto` option its value, from the machine, the pretrained weights and the data. It
// happens once, in `settle`. Afterwards the config cannot be changed.
#pragma once

#include <memory>

#include "data/catalog.h"
#include "distributed/placement.h"
#include "job/run_config.h"

namespace lockstep {

/// Data to run a trained model on, in place of the data of its config.
struct OtherData {
  std::vector<fs::path> roots;
  bool labelled;
};

/// What a job starts from, beside its config. The defaults describe a new run.
struct JobStart {
  /// Whether stored weights are about to be loaded, so that `model.pretrained` is not needed.
  bool has_stored_weights = false;
  std::optional<EarlierSplit> stored_split;  ///< The split of the run that those weights come from.
  std::optional<OtherData> other_data;
};

/// What has been made on the way.
struct Settled {
  int64_t workers = 1;
  std::optional<Pretrained> pretrained;
  std::optional<EarlierSplit> earlier_split;  ///< Of the run that the weights come from, stored or pretrained.
  std::shared_ptr<Dataset> dataset;
  std::unique_ptr<const Catalog> catalog;
  Task task;
};

/// Only `train.micro_batch_size` may stay open. It is measured on the built model, and so it belongs to the `Job`.
Settled settle(RunConfig& config, const Device& device, const Placement& placement, JobStart start);

}  // namespace lockstep
