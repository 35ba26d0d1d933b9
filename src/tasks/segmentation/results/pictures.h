// The pictures of masks in a run's report. Each class is tinted and outlined in its colour.
#pragma once

#include "task/illustrator.h"
#include "tasks/segmentation/data/legend.h"

namespace lockstep::segmentation {

/// How much of its class's colour an area gets.
inline constexpr double kTint = 0.35;

Illustrator make_illustrator(const MasksConfig& data);

}  // namespace lockstep::segmentation
