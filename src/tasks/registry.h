#pragma once

#include "task/task.h"

namespace lockstep {

/// Every task, by name.
const TaskKinds& all_tasks();

}  // namespace lockstep
