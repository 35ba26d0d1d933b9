// The registry of tasks. A task is a folder here with a `task_kind`, a row in registry.cpp, and its name in
// src/CMakeLists.txt.
#pragma once

#include "task/task_config.h"

namespace lockstep {

const TaskKinds& all_tasks();

}  // namespace lockstep
