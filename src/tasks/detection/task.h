// The task `detection`: a set of boxes in each image, or of sinusoids in a borehole log.
#pragma once

#include "task/task_config.h"

namespace lockstep::detection {

/// Its row in the registry.
TaskKind task_kind();

}  // namespace lockstep::detection
