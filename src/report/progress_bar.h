#pragma once

#include <cstdint>
#include <optional>

#include "core/clock.h"
#include "core/stopwatch.h"

namespace lockstep {

/// One line that redraws itself on a terminal; elsewhere, a plain line every ten seconds.
class ProgressBar {
 public:
  explicit ProgressBar(int64_t last_step) : last_step_(last_step) {}

  /// Takes the figures of the step that ended at `clock`.
  void update(const Clock& clock, double loss, double rate);

 private:
  struct Mark {
    Stopwatch since;
    int64_t step;
  };

  int64_t last_step_;
  std::optional<Mark> first_;  // Timing starts after the first step, which also tunes and captures.
  Stopwatch since_start_, since_shown_;
  std::optional<double> smooth_loss_;
};

}  // namespace lockstep
