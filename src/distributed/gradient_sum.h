// Gradient accumulation and gradient exchange, done together on one flat vector.
#pragma once

#include <optional>

#include "device/cuda.h"
#include "distributed/group.h"

namespace lockstep {

/// Sums one flat vector per micro-batch over all micro-batches and ranks. With R ranks, micro-batch m is the
/// contribution of rank (m mod R) in round (m div R). A rank that has no micro-batch in a round contributes zeros.
class GradientSum {
 public:
  struct Slice {
    int64_t begin, end;
  };

  struct Options {
    int64_t size;               ///< The number of elements in the vector.
    int64_t rounds;             ///< The most micro-batches that any one rank has in a step.
    at::TensorOptions tensors;  ///< The vector's type and device.

    /// Add the micro-batches in their order, so that the bits do not depend on the number of ranks.
    bool ordered = false;

    /// The slices cover the start of the vector, like the buckets of PyTorch's DDP. Unless the sum is `ordered`, each
    /// is sent as soon as the last round has written it, in this order, and is cast to `wire_type` for the exchange.
    std::vector<Slice> slices;
    std::optional<at::ScalarType> wire_type;
  };

  GradientSum(Group& group, const Options& options);

  /// The caller writes each round's vector here before it calls `add`. This may share memory with `total()`.
  [[nodiscard]] Tensor contribution() const { return contribution_.narrow(0, 0, options_.size); }

  /// Holds the sum, on every rank, once the last round has been added.
  [[nodiscard]] Tensor total() const { return total_.narrow(0, 0, options_.size); }

  [[nodiscard]] const std::vector<Slice>& slices() const { return options_.slices; }

  /// A round calls `begin`, then `written` for every slice in order, and then `add`. Only `written` may be captured in
  /// a CUDA graph.
  void begin(int64_t round) { round_ = round; }
  void written(size_t slice);
  void add();

 private:
  void add_ordered();
  void add_fast();
  void accumulate_locally();
  void send(const Slice& slice, bool compress);
  [[nodiscard]] bool is_last_round() const { return round_ + 1 == options_.rounds; }

  Group& group_;
  Options options_;
  Tensor contribution_;
  Tensor total_;
  int64_t round_ = 0;

  // These serve the ordered sum.
  Tensor received_;   // This rank's shard of each contribution of a round: [ranks, shard size].
  Tensor shard_sum_;  // This rank's shard of the sum so far.

  // These serve the fast sum.
  Tensor wire_;  // The slices, cast to `wire_type`. It is undefined without compression.
  int64_t end_of_slices_ = 0;
  std::vector<cuda::Milestone> milestones_;   // On a GPU there is one per slice.
  std::vector<std::function<void()>> waits_;  // Each waits for one all-reduce that has been started.
};

}  // namespace lockstep
