#pragma once

#include "job/job.h"
#include "storage/run_folder.h"

namespace lockstep {

/// `checkpoint.keep_best`: the weights of the best few evaluations, raw and averaged each for themselves.
class KBest {
 public:
  KBest(const RunConfig& config, RunFolder& folder, const RunIdentity& identity)
      : config_(config), folder_(folder), identity_(identity) {}

  /// Keeps these weights if they belong among the best, and drops those that they displace.
  void offer(const KeptWeights& entry, const TensorMap& weights, Progress& progress);

  /// The mean of the kept weights of this kind, summed in float64. Empty if there are none.
  [[nodiscard]] std::optional<WeightsFile> average(const Progress& progress, const std::string& kind) const;

 private:
  const RunConfig& config_;
  RunFolder& folder_;
  const RunIdentity& identity_;
};

}  // namespace lockstep
