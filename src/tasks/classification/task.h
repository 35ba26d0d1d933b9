// The task `classification`: one class, or several labels, for each image.
#pragma once

#include "task/task_config.h"

namespace lockstep::classification {

/// Its row in the registry.
TaskKind task_kind();

}  // namespace lockstep::classification
