#pragma once

#include <optional>

#include "distributed/group.h"

namespace lockstep {

/// Sums one flat vector a micro-batch over all micro-batches and ranks. Micro-batch m is rank (m mod R)'s
/// contribution in round (m div R); a rank without one contributes zeros.
class GradientSum {
 public:
  struct Options {
    int64_t size;
    int64_t rounds;
    at::TensorOptions tensors;

    /// Add the micro-batches in their order, so that the bits do not depend on the number of ranks.
    bool ordered = false;

    /// Otherwise, the first `compressed` elements may travel as `wire_type`.
    std::optional<at::ScalarType> wire_type;
    int64_t compressed = 0;
  };

  GradientSum(Group& group, const Options& options);

  /// Where a round's vector is written before `add`. May share memory with `total()`.
  [[nodiscard]] Tensor contribution() const { return contribution_.narrow(0, 0, options_.size); }

  /// The sum, on every rank, once the last round is added.
  [[nodiscard]] Tensor total() const { return total_.narrow(0, 0, options_.size); }

  void add(int64_t round);

 private:
  void add_ordered(int64_t round);
  void add_fast(int64_t round);

  Group& group_;
  Options options_;
  Tensor contribution_, total_;
  Tensor received_, slice_;  // Ordered: this rank's slice of every contribution of a round, and of their sum.
  Tensor wire_;
};

}  // namespace lockstep
