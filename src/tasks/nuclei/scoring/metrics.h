// The metrics of CoNIC and PanNuke, and the F1 family, from the tallies of all tiles.
#pragma once

#include "task/task.h"

namespace lockstep::nuclei {

std::vector<Metric> nuclei_metrics();

/// `tallies` is [tiles, 1 + classes, kFigures], and `tissues` numbers each tile's tissue. Each class's own figures
/// are under "by_class".
Json score_tallies(const Tensor& tallies, const Tensor& tissues, const std::vector<std::string>& classes,
                   const std::vector<std::string>& unscored = {});

}  // namespace lockstep::nuclei
