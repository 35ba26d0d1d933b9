// The learning rate as a function of the clock, with no state of its own.
#pragma once

#include <memory>

#include "core/clock.h"
#include "optim/plateau.h"

namespace lockstep {

class Schedule : public KindSection {
 public:
  using KindSection::KindSection;

  Auto<Span> duration =
      automatic<Span>("duration", length(), "When the schedule ends; at train.duration, also if that grows later.");
  Span warmup = option("warmup", Span::steps(0), length(), "Length of a linear ramp up to the full rate.");
  std::optional<double> warmup_from = optional<double>(
      "warmup_from", within(0, 1), "Share of the rate at the first step of the ramp; by default one step's rise.");

  std::string pace = option<std::string>(
      "pace", "step_start", one_of({"step_start", "step_end", "epoch", "epoch_after_warmup"}),
      "Where the curve is read: at the start or the end of each step; or once an epoch, counting from the start of "
      "the run or from the end of the warm-up.");

  std::optional<double> stop_below =
      optional<double>("stop_below", above(0), "End the run when the rate has fallen below this.");

  /// Set for a schedule that watches the evaluations.
  std::optional<PlateauRule> plateau;

  /// Gives the schedule the length of the run, unless it has its own.
  void follow(const Span& run) { run_duration_ = run; }
  [[nodiscard]] const Span& end() const { return duration ? *duration : run_duration_; }

  /// Whether the run should end, for a group whose full rate is `peak`.
  [[nodiscard]] bool has_run_out(double peak, const Clock& clock) const {
    return stop_below && clock.step >= clock.steps_until(warmup) && rate(peak, clock) < *stop_below;
  }

  /// The rate of the step that follows `clock`, for a group whose full rate is `peak`.
  [[nodiscard]] double rate(double peak, const Clock& clock) const;

  /// The rate without the ramp. `progress` runs from 0 at the end of the ramp to 1 at `duration`, and stays there.
  [[nodiscard]] virtual double decay(double peak, double progress, const Clock& clock) const = 0;

 private:
  [[nodiscard]] double progress_by_epoch(const Clock& clock) const;

  Span run_duration_;
};

std::unique_ptr<Schedule> read_schedule(const Scope& scope);

}  // namespace lockstep
