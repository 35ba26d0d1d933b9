#pragma once

#include <cstdint>

#include "data/dataset.h"

namespace lockstep {

/// Samples that are drawn with replacement.
struct WeightedSet {
  SampleIds ids;
  std::vector<double> running_weights;  ///< Each sample's weight, plus those of all before it.
};

/// An endless sequence of samples that depends on the seed alone.
class SampleStream {
 public:
  /// The epochs' permutations, end to end.
  SampleStream(SampleIds ids, int64_t seed) : ids_(std::move(ids)), seed_(seed) {}

  /// Each stretch of `batch_size` samples is drawn from one of the `sets`, which all have the same chance.
  SampleStream(std::vector<WeightedSet> sets, int64_t batch_size, int64_t seed)
      : sets_(std::move(sets)), batch_size_(batch_size), seed_(seed) {}

  /// The `count` samples from `position` on.
  Pick take(int64_t position, int64_t count);

 private:
  int64_t shuffled(int64_t position);
  [[nodiscard]] int64_t drawn(int64_t position) const;

  SampleIds ids_;
  std::vector<WeightedSet> sets_;
  int64_t batch_size_ = 1, seed_;
  int64_t epoch_ = -1;  // Whose permutation `order_` caches.
  SampleIds order_;
};

/// A sample's weight is the sum, over the classes, of its share of all that the samples have of that class.
std::vector<double> balancing_weights(const std::vector<std::map<int64_t, double>>& amounts);

}  // namespace lockstep
