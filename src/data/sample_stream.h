#pragma once

#include <cstdint>

#include "data/dataset.h"

namespace lockstep {

/// The epochs' permutations end to end: an endless sequence that depends on the seed alone.
class SampleStream {
 public:
  SampleStream(SampleIds ids, int64_t seed) : ids_(std::move(ids)), seed_(seed) {}

  /// The `count` samples from `position` on.
  Pick take(int64_t position, int64_t count);

 private:
  SampleIds ids_;
  int64_t seed_;
  int64_t epoch_ = -1;  // Whose permutation `order_` caches.
  SampleIds order_;
};

}  // namespace lockstep
