// `task: custom`: any PyTorch model with any loss, on arrays. `lockstep.fit` exports the two as one program.
#pragma once

#include "task/task_config.h"

namespace lockstep::custom {

TaskKind task_kind();

}  // namespace lockstep::custom
