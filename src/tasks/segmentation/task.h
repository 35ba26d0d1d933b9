// The task `segmentation`: the class of every pixel of an image.
#pragma once

#include "task/task_config.h"

namespace lockstep::segmentation {

/// Its row in the registry.
TaskKind task_kind();

}  // namespace lockstep::segmentation
