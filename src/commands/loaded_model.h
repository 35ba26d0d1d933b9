// A stored model on the device, beside the data that it is to be run on. `eval` and `predict` make one for each model.
#pragma once

#include "commands/commands.h"
#include "job/job.h"

namespace lockstep {

struct LoadedModel {
  /// `model` is a run, a checkpoint or a weights file. `labelled` is true for `eval`. If it is one of the folds of an
  /// ensemble, `known_to_folds` is what any of them knows. Its test split is then the one that all of them set aside.
  LoadedModel(const fs::path& model, const Context& context, const Device& device, const InferenceRequest& request,
              bool labelled, const std::shared_ptr<const KnownSamples>& known_to_folds = {});

  /// The rows of these batches, from all ranks. They are those of `scorer`, unless an `other` one is given.
  [[nodiscard]] TensorMap rows(Group& group, const std::vector<SampleIds>& batches, RowsFor purpose,
                               const Scorer* other = nullptr) const;

  /// How many samples of this split the weights, and any thresholds, were chosen on.
  [[nodiscard]] int64_t used_for_choosing(Split split) const;

  fs::path path;  ///< Of the weights file.
  WeightsFile file;
  RunConfig config;
  Job job;
  std::shared_ptr<const Scorer> scorer;
};

}  // namespace lockstep
