#pragma once

#include <optional>

#include "device/cuda.h"
#include "distributed/group.h"

namespace lockstep {

/// Sums one flat vector a micro-batch over all micro-batches and ranks. Micro-batch m is rank (m mod R)'s
/// contribution in round (m div R); a rank without one contributes zeros.
class GradientSum {
 public:
  struct Slice {
    int64_t begin, end;
  };

  struct Options {
    int64_t size;
    int64_t rounds;
    at::TensorOptions tensors;

    /// Add the micro-batches in their order, so that the bits do not depend on the number of ranks.
    bool ordered = false;

    /// Together, the start of the vector. Unless `ordered`, each sets off in this order as soon as the last round has
    /// written it, and may travel as `wire_type`.
    std::vector<Slice> slices;
    std::optional<at::ScalarType> wire_type;
  };

  GradientSum(Group& group, const Options& options);

  /// Where a round's vector is written before `add`. May share memory with `total()`.
  [[nodiscard]] Tensor contribution() const { return contribution_.narrow(0, 0, options_.size); }

  /// The sum, on every rank, once the last round is added.
  [[nodiscard]] Tensor total() const { return total_.narrow(0, 0, options_.size); }

  [[nodiscard]] const std::vector<Slice>& slices() const { return options_.slices; }

  /// A round is `begin`, then `written` for every slice in order, then `add`. Of these, `written` may be captured.
  void begin(int64_t round) { round_ = round; }
  void written(size_t slice);
  void add();

 private:
  void add_ordered();
  void add_fast();
  void send(const Slice& slice, bool compress);
  [[nodiscard]] bool is_last_round() const { return round_ + 1 == options_.rounds; }

  Group& group_;
  Options options_;
  Tensor contribution_, total_;
  Tensor received_, slice_;  // Ordered: this rank's slice of every contribution of a round, and of their sum.
  Tensor wire_;
  int64_t round_ = 0, sliced_ = 0;
  std::vector<cuda::Milestone> milestones_;  // On a GPU, of each slice.
  std::vector<std::function<void()>> waits_;
};

}  // namespace lockstep
