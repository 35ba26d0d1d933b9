// The task `image_regression`: one or more numbers for each image, from a table of files and numbers.
#pragma once

#include "task/task_config.h"

namespace lockstep::image_regression {

/// Its row in the registry.
TaskKind task_kind();

}  // namespace lockstep::image_regression
