// `checkpoint.keep_best`: keeps the weights of the best few evaluations, and takes their mean at the end. The raw
// weights and their moving average are ranked separately.
#pragma once

#include "job/job.h"
#include "storage/run_folder.h"

namespace lockstep {

class KBest {
 public:
  KBest(const Job& job, RunFolder& folder, const RunIdentity& identity)
      : job_(job), folder_(folder), identity_(identity) {}

  /// Keeps these weights if they belong among the best, and drops those that they displace.
  void offer(const KeptWeights& entry, const TensorMap& weights, Progress& progress);

  /// The mean of the kept weights of this kind, summed in float64. Empty if there are none.
  [[nodiscard]] std::optional<WeightsFile> average(const Progress& progress, const std::string& kind) const;

 private:
  const Job& job_;
  RunFolder& folder_;
  const RunIdentity& identity_;
};

}  // namespace lockstep
