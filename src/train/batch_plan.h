#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "data/loader.h"
#include "data/sample_stream.h"

namespace lockstep {

/// How a step's samples are cut into micro-batches and dealt to the ranks: number m goes to rank m mod R.
struct BatchPlan {
  int64_t batch_size, micro_batch_size, rank = 0, ranks = 1;

  [[nodiscard]] int64_t micro_batches() const { return (batch_size + micro_batch_size - 1) / micro_batch_size; }
  [[nodiscard]] int64_t rounds() const { return (micro_batches() + ranks - 1) / ranks; }

  /// This rank's micro-batch in `round`, if it has one.
  [[nodiscard]] std::optional<int64_t> number_in(int64_t round) const {
    const int64_t number = round * ranks + rank;
    return number < micro_batches() ? std::optional(number) : std::nullopt;
  }

  /// Only the last may be short.
  [[nodiscard]] int64_t size_of(int64_t number) const {
    return std::min(micro_batch_size, batch_size - number * micro_batch_size);
  }

  /// Micro-batch `number` of the step that starts at `position`.
  [[nodiscard]] Pick pick(SampleStream& stream, int64_t position, int64_t number) const {
    return stream.take(position + number * micro_batch_size, size_of(number));
  }

  /// This rank's micro-batches from `position` on, without end.
  [[nodiscard]] Loader::Plan from(SampleStream stream, int64_t position) const {
    return [plan = *this, stream = std::move(stream), position, round = int64_t{0}]() mutable -> std::optional<Pick> {
      if (!plan.number_in(round)) {
        round = 0;
        position += plan.batch_size;
      }
      const auto number = plan.number_in(round++);
      return number ? std::optional(plan.pick(stream, position, *number)) : std::nullopt;
    };
  }
};

}  // namespace lockstep
