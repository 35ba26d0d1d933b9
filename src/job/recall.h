// A model of storage format 1 has no record of its training samples. If its data is still there, they are found again.
#pragma once

#include "storage/weights_file.h"
#include "task/task_config.h"

namespace lockstep {

/// `run`, which was read from `place`, with the samples that it knows. They stay unknown if its data is gone.
RunIdentity with_recalled_samples(RunIdentity run, const fs::path& place, const TaskKinds& tasks);

}  // namespace lockstep
