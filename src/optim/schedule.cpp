#include "optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace lockstep {
namespace {

struct ConstantSchedule : Schedule {
  using Schedule::Schedule;

  [[nodiscard]] double decay(double peak, double, const Clock&) const override { return peak; }
};

/// Falls from the peak to a floor.
struct FallingSchedule : Schedule {
  using Schedule::Schedule;

  double min_lr = option("min_lr", 0.0, at_least(0), "The rate at the end.");

  [[nodiscard]] double between(double peak, double share) const {
    return std::lerp(std::min(min_lr, peak), peak, share);
  }
};

struct CosineSchedule : FallingSchedule {
  using FallingSchedule::FallingSchedule;

  [[nodiscard]] double decay(double peak, double progress, const Clock&) const override {
    return between(peak, (1 + std::cos(std::numbers::pi * progress)) / 2);
  }
};

struct PolynomialSchedule : FallingSchedule {
  using FallingSchedule::FallingSchedule;

  double power =
      option("power", 1.0, above(0), "Exponent of the share of the schedule that is left; 1 is a straight line.");

  [[nodiscard]] double decay(double peak, double progress, const Clock&) const override {
    return between(peak, std::pow(1 - progress, power));
  }
};

struct StepSchedule : Schedule {
  using Schedule::Schedule;

  Span every = option("every", Span{}, period(), "Cut the rate this often.");
  std::vector<Span> milestones = option<std::vector<Span>>(
      "milestones", {}, length(),
      "Cut the rate at these points. With no milestones and no `every`, at a half and three quarters of the way.");
  double gamma = option("gamma", 0.1, within(0, 1), "What each cut multiplies the rate by.");

  [[nodiscard]] double decay(double peak, double progress, const Clock& clock) const override {
    int64_t cuts = clock.periods(every);
    cuts +=
        std::ranges::count_if(milestones, [&](const Span& point) { return clock.step >= clock.steps_until(point); });
    if (milestones.empty() && every == Span{}) cuts = (progress >= 0.5 ? 1 : 0) + (progress >= 0.75 ? 1 : 0);
    return peak * std::pow(gamma, cuts);
  }
};

struct PlateauSchedule : Schedule {
  explicit PlateauSchedule(const Scope& scope) : Schedule(scope), rule(plateau.emplace(scope)) {}

  const PlateauRule& rule;

  [[nodiscard]] double decay(double peak, double /*progress*/, const Clock& clock) const override {
    return rule.rate_after(clock.plateaus, peak);
  }
};

}  // namespace

double Schedule::rate(double peak, const Clock& clock) const {
  const auto ramp = static_cast<double>(clock.steps_until(warmup));
  const auto step = static_cast<double>(clock.step + (pace == "step_end" ? 1 : 0));
  if (step < ramp)
    return decay(peak, /*progress=*/0, clock) * std::lerp(warmup_from.value_or(1 / (ramp + 1)), 1.0, step / ramp);

  const double length = std::max(1.0, static_cast<double>(clock.steps_until(end())) - ramp);
  const double progress = pace.starts_with("epoch") ? progress_by_epoch(clock) : (step - ramp) / length;
  return decay(peak, std::min(1.0, progress), clock);
}

double Schedule::progress_by_epoch(const Clock& clock) const {
  const auto epochs_at = [&](int64_t step) { return std::floor(clock.at(step).epoch()); };
  const double now = epochs_at(clock.step), last = epochs_at(clock.steps_until(end()));
  if (pace == "epoch") return now / std::max(1.0, last);

  // The rate peaks in the first whole epoch after the warm-up.
  const double last_warm = epochs_at(std::max<int64_t>(0, clock.steps_until(warmup) - 1));
  return std::abs(now - last_warm - 1) / std::max(1.0, last - last_warm);
}

std::unique_ptr<Schedule> read_schedule(const Scope& scope) {
  using Shape = Kind<Schedule>;
  static const std::vector kShapes{Shape::of<CosineSchedule>("cosine"), Shape::of<ConstantSchedule>("constant"),
                                   Shape::of<StepSchedule>("step"), Shape::of<PolynomialSchedule>("polynomial"),
                                   Shape::of<PlateauSchedule>("plateau")};
  return read_kind(scope, kShapes, "cosine", "How the rate falls.");
}

}  // namespace lockstep
