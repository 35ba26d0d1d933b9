// A stored model on the device, beside the data that it is to be run on. `eval` and `predict` make one for each model.
#pragma once

#include "commands/commands.h"
#include "job/job.h"

namespace lockstep {

struct LoadedModel {
  /// `model` is a run, a checkpoint or a weights file. `labelled` is true for `eval`.
  LoadedModel(const fs::path& model, const Context& context, const Device& device, const InferenceRequest& request,
              bool labelled);

  /// The rows of a split, from all ranks.
  [[nodiscard]] TensorMap rows(Group& group, Split split, RowsFor purpose) const;

  /// How many samples of this split the weights, and any thresholds, were chosen on.
  [[nodiscard]] int64_t used_for_choosing(Split split) const;

  fs::path path;  ///< Of the weights file.
  WeightsFile file;
  RunConfig config;
  Job job;
  std::shared_ptr<const Scorer> scorer;
};

}  // namespace lockstep
