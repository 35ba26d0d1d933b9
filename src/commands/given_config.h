// The config that `train` and `check` are given: a file or a stored run's config, with the overrides laid over it.
#pragma once

#include "commands/commands.h"
#include "storage/checkpoint.h"

namespace lockstep {

/// Without a file, and unless the overrides name a task, it starts from the config of `origin`, which is the checkpoint
/// of
/// `--from`, or else from that of the run in `--out`.
Value assemble_config(const TrainRequest& request, const std::optional<Checkpoint>& origin = {});

}  // namespace lockstep
