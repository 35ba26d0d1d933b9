// DETR as one of the task's detectors: it joins the network (detr.h) and the loss (set_loss.h).
#pragma once

#include "tasks/detection/detector.h"

namespace lockstep::detection {

std::unique_ptr<DetectorConfig> read_detr(const Scope& root);

}  // namespace lockstep::detection
