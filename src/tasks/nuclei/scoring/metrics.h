// Computes the metrics of nuclei segmentation from the tallies of all tiles: the panoptic qualities of CoNIC and
// PanNuke, and the F1 family, which matches nuclei by the distance of their centres.
#pragma once

#include "task/scorer.h"

namespace lockstep::nuclei {

std::vector<Metric> nuclei_metrics();

/// `tallies` is [tiles, 1 + classes, kFigures], and `tissues` has a number for each tile's tissue. The classes in
/// `unscored` are left out of the means. Each class's own metrics are under "by_class".
Json score_tallies(const Tensor& tallies, const Tensor& tissues, const std::vector<std::string>& classes,
                   const std::vector<std::string>& unscored = {});

}  // namespace lockstep::nuclei
