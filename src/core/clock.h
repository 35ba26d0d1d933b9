// Counts a run's progress in steps, samples and epochs, and converts between them.
#pragma once

#include <cstdint>
#include <vector>

#include "core/config/span.h"

namespace lockstep {

/// The global batch size of each step. There are several sizes in multi-scale training. Steps then go in cycles, and
/// each cycle uses every size once, in a new random order.
class StepSizes {
 public:
  StepSizes() = default;
  explicit StepSizes(std::vector<int64_t> sizes, int64_t seed = 0) : sizes_(std::move(sizes)), seed_(seed) {}

  /// The index of the size that `step` uses. Steps count from 0.
  [[nodiscard]] int64_t variant(int64_t step) const;

  /// How many samples the first `steps` steps take together.
  [[nodiscard]] int64_t samples_in(int64_t steps) const;

  /// The fewest steps that take at least this many samples.
  [[nodiscard]] int64_t steps_for(int64_t samples) const;

 private:
  [[nodiscard]] std::vector<int64_t> order_in_cycle(int64_t cycle) const;

  std::vector<int64_t> sizes_{1};
  int64_t seed_ = 0;
};

/// A point in a run, which turns spans into step numbers.
struct Clock {
  int64_t step = 0;      ///< Steps taken.
  int64_t position = 0;  ///< Samples taken from the stream.
  StepSizes sizes;
  int64_t epoch_size = 1;  ///< Samples per epoch.
  int64_t plateaus = 0;    ///< How often the monitored metric has stopped improving.

  void advance(int64_t steps = 1) {
    position += sizes.samples_in(step + steps) - sizes.samples_in(step);
    step += steps;
  }

  /// The clock of the same run after `steps` steps in all, which may be earlier or later than this one.
  [[nodiscard]] Clock at(int64_t steps) const {
    Clock then = *this;
    then.advance(steps - step);
    return then;
  }

  [[nodiscard]] double epoch() const { return static_cast<double>(position) / static_cast<double>(epoch_size); }

  /// The number of steps taken when `span` has passed. An epoch ends with the step that takes its last sample.
  [[nodiscard]] int64_t steps_until(const Span& span) const;

  /// How many whole `period`s have passed.
  [[nodiscard]] int64_t periods(const Span& period) const;

  /// Whether the last step completed a `period`. This is never true of wall time, on which ranks would not agree.
  [[nodiscard]] bool completes(const Span& period) const {
    return step > 0 && periods(period) > at(step - 1).periods(period);
  }
};

}  // namespace lockstep
