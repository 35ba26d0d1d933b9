// The task `nuclei`: the outline and the class of every nucleus in an image of tissue.
#pragma once

#include "task/task_config.h"

namespace lockstep::nuclei {

/// Its row in the registry.
TaskKind task_kind();

}  // namespace lockstep::nuclei
