// The config that `train` and `check` are given: a file or a stored run's config, with the overrides laid over it.
#pragma once

#include "commands/commands.h"
#include "storage/checkpoint.h"

namespace lockstep {

/// Without a file, and unless the overrides name a task, it starts from a stored config. That is the one of `origin`,
/// which is the checkpoint that `--from` names, or else the one of the run in `--out`.
Value assemble_config(const TrainRequest& request, const std::optional<Checkpoint>& origin = {});

}  // namespace lockstep
