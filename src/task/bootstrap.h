// Confidence intervals by the bootstrap: the metrics are computed again on many resamples of the scored samples.
#pragma once

#include "task/scorer.h"

namespace lockstep {

/// The draws that stand for the split itself.
inline std::vector<int32_t> each_once(int64_t samples) {
  std::vector<int32_t> draws(samples, 1);
  return draws;
}

struct BootstrapOptions {
  int64_t resamples = 1000;  ///< With 0 there are no intervals.
  double confidence = 0.95;
};

/// The numbers of some rows that are drawn together, such as the images of one patient.
using RowSet = std::vector<int64_t>;

/// Percentile intervals for `metrics`, as an object of the same shape with [low, high] in the place of each value.
/// Counts, the baseline, and metrics that most resamples leave undefined are left out.
///
/// Each resample draws as many of the `sets` as there are, with replacement. The draws depend only on the sets. So for
/// a paired difference between two models, pass the differences as `metrics`, and a rescorer that subtracts theirs.
Json bootstrap_intervals(const Json& metrics, const Rescorer& rescorer, const std::vector<RowSet>& sets,
                         const BootstrapOptions& options, int64_t threads);

}  // namespace lockstep
