// The part of `train` that follows the start of the ranks. Cross-validation calls it for each fold.
#pragma once

#include "commands/commands.h"
#include "core/config/value.h"
#include "storage/checkpoint.h"

namespace lockstep {

struct RunOrder {
  TrainRequest request;
  Value given;  ///< The config, with its overrides.
  fs::path out;
  std::optional<Checkpoint> origin;  ///< That of `--from`.

  /// Called when all checks have passed and the folder has become this run's. It is told whether `--overwrite` held.
  std::function<void(bool overwritten)> on_begin = [](bool) {};
};

/// Starts or resumes a run, and returns its summary with the folder under "run".
Json train_in_group(const Context& context, const Device& device, Group& group, RunOrder order);

}  // namespace lockstep
