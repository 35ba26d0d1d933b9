// Shows the progress of training: the step, the loss, the speed and the time that is left.
#pragma once

#include <cstdint>
#include <optional>

#include "core/clock.h"
#include "core/stopwatch.h"

namespace lockstep {

/// On a terminal this is one line that redraws itself. Elsewhere it prints a plain line every ten seconds.
class ProgressBar {
 public:
  explicit ProgressBar(int64_t last_step) : last_step_(last_step) {}

  /// Takes the loss and the learning rate of the step that ended at `clock`.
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
