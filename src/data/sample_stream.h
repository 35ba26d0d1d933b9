// The order in which training takes its samples, which is the job of a Sampler in PyTorch. The order depends only on
// the seed, so a run can resume from a single integer: its position in the stream.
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
  /// Shuffles `ids` anew for each epoch, and joins the epochs end to end.
  SampleStream(SampleIds ids, int64_t seed) : ids_(std::move(ids)), seed_(seed) {}

  /// Each stretch of `batch_size` samples is drawn from one of the `sets`, which all have the same chance.
  SampleStream(std::vector<WeightedSet> sets, int64_t batch_size, int64_t seed)
      : sets_(std::move(sets)), batch_size_(batch_size), seed_(seed) {}

  /// Returns the `count` samples that start at `position`.
  Pick take(int64_t position, int64_t count);

 private:
  int64_t shuffled(int64_t position);
  [[nodiscard]] int64_t drawn(int64_t position) const;

  SampleIds ids_;
  std::vector<WeightedSet> sets_;
  int64_t batch_size_ = 1;
  int64_t seed_;
  int64_t epoch_ = -1;  // The epoch whose permutation `order_` holds.
  SampleIds order_;
};

/// Returns sampling weights that favour the samples with rare classes. `amounts` says how much of each class each
/// sample has. A sample with 1% of all tumour pixels and 3% of all immune pixels has weight 0.01 + 0.03.
std::vector<double> balancing_weights(const std::vector<std::map<int64_t, double>>& amounts);

}  // namespace lockstep
