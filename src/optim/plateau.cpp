#include "optim/plateau.h"

#include <cmath>

namespace lockstep {

void PlateauSchedule::observe(PlateauState& state, double value, bool higher_is_better) const {
  const bool beats_best =
      higher_is_better ? value > state.best * (1 + threshold) : value < state.best * (1 - threshold);
  if (std::isfinite(value) && (beats_best || !state.started)) {
    state = {true, value, 0, state.cooldown, state.plateaus};
  } else {
    ++state.bad;
  }
  if (state.cooldown > 0) {
    --state.cooldown;
    state.bad = 0;
  }
  if (state.bad > patience) state = {state.started, state.best, 0, cooldown, state.plateaus + 1};
}

double PlateauSchedule::decay(double peak, double, const Clock& clock) const {
  constexpr double kLeastCut = 1e-8;
  double rate = peak;
  for (int64_t i = 0; i < clock.plateaus && rate - std::max(rate * factor, min_lr) > kLeastCut; ++i)
    rate = std::max(rate * factor, min_lr);
  return rate;
}

}  // namespace lockstep
