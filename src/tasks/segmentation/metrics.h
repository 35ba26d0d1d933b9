// The metrics of segmentation. All come from three counts of pixels for each class, summed over the whole split.
#pragma once

#include "task/scorer.h"
#include "tasks/segmentation/data/legend.h"

namespace lockstep::segmentation {

std::vector<Metric> segmentation_metrics(const MasksConfig& data);

/// For each class, the pixels that truly have it, that are predicted to, and both: int64 [3, classes]. The two maps
/// have one shape, and count classes from 1. Where `truth` is 0, nothing is counted.
Tensor tally_pixels(const Tensor& truth, const Tensor& found, int64_t classes);

/// The metrics of such a tally. The classes in `unscored` are left out of the means, as is one that has no pixel in the
/// truth or in the prediction.
Json score_tally(const Tensor& tally, const MasksConfig& data, const std::vector<std::string>& unscored = {});

}  // namespace lockstep::segmentation
