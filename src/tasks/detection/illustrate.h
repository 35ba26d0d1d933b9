// The pictures of detections in a run's report. They are drawn on the model's own input.
#pragma once

#include "tasks/detection/config.h"

namespace lockstep::detection {

Illustrator make_illustrator(const Config& config);

}  // namespace lockstep::detection
