// How a step's samples are cut into micro-batches and dealt to the ranks. Of R ranks, micro-batch m goes to rank m mod
// R. In each round, every rank runs at most one micro-batch.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/clock.h"
#include "data/loader.h"
#include "data/sample_stream.h"

namespace lockstep {

class BatchPlan {
 public:
  struct Request {
    int64_t batch_size, micro_batch_size, rank, ranks, seed;
    bool shared;  ///< Cut each micro-batch again, into a piece for every rank. Those then count as the micro-batches.
  };

  BatchPlan(const Request& request, const BatchShapes& shapes);

  [[nodiscard]] int64_t micro_batches() const { return std::ssize(starts_[0]) - 1; }
  [[nodiscard]] int64_t rounds() const { return (micro_batches() + request_.ranks - 1) / request_.ranks; }
  [[nodiscard]] int64_t variants() const { return std::ssize(starts_); }
  [[nodiscard]] StepSizes step_sizes() const;

  /// This rank's micro-batch in `round`, if it has one.
  [[nodiscard]] std::optional<int64_t> number_in(int64_t round) const {
    const int64_t number = round * request_.ranks + request_.rank;
    return number < micro_batches() ? std::optional(number) : std::nullopt;
  }

  [[nodiscard]] int64_t size_of(int64_t number, int64_t variant) const {
    return starts_[variant][number + 1] - starts_[variant][number];
  }

  /// The fewest samples that any micro-batch has.
  [[nodiscard]] int64_t smallest() const;

  /// Micro-batch `number` of the step that follows `clock`.
  [[nodiscard]] Pick pick(SampleStream& stream, const Clock& clock, int64_t number) const;

  /// This rank's micro-batches from `clock` on, without end.
  [[nodiscard]] Loader::Plan from(SampleStream stream, Clock clock) const;

 private:
  Request request_;
  std::vector<std::vector<int64_t>> starts_;  // By variant: where each micro-batch starts, and where the last ends.
};

}  // namespace lockstep
