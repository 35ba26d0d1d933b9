// The task `graph`: properties of whole graphs, such as molecules.
#pragma once

#include "task/task_config.h"

namespace lockstep::graph {

/// Its row in the registry.
TaskKind task_kind();

}  // namespace lockstep::graph
