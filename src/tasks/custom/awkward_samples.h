// Finds, before step 1, the samples that a user's model or loss would fail on. Only the user's code knows whether a NaN
// is a missing label or a mistake, and which class numbers exist. So that code is tried on the samples most likely to
// break it.
#pragma once

#include "program/graph.h"

namespace lockstep::custom {

class AwkwardSamples {
 public:
  /// Samples are known by their places, from 0 to below `samples`.
  AwkwardSamples(const std::vector<program::Input>& fields, int64_t samples);

  /// Looks at a batch of the samples from `first` on. Threads may call this at once, for different samples.
  void note(const TensorMap& batch, int64_t first);

  /// `try_sample` says what goes wrong with the sample at a place, or nothing. Returns the problems by place.
  [[nodiscard]] std::map<int64_t, std::string> find_problems(
      const std::function<std::string(int64_t)>& try_sample) const;

 private:
  using Problems = std::map<int64_t, std::string>;
  using TrySample = std::function<std::string(int64_t)>;

  void try_gaps(const TrySample& try_sample, Problems& problems) const;
  void try_extremes(const std::string& field, bool greatest, const TrySample& try_sample, Problems& problems) const;

  TensorMap gaps_;      // For each field of floats: whether each sample has a NaN or an infinity.
  TensorMap extremes_;  // For each field of whole numbers: [samples, 2], each sample's least and greatest.
};

}  // namespace lockstep::custom
