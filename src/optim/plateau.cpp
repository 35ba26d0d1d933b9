#include "optim/plateau.h"

#include <cmath>

namespace lockstep {

void PlateauRule::observe(PlateauState& state, double value, bool higher_is_better) const {
  const bool beats_best =
      higher_is_better ? value > state.best * (1 + threshold) : value < state.best * (1 - threshold);
  if (std::isfinite(value) && (beats_best || !state.started)) {
    state.started = true;
    state.best = value;
    state.bad = 0;
  } else {
    ++state.bad;
  }

  if (state.cooldown > 0) {
    --state.cooldown;
    state.bad = 0;
  }

  if (state.bad > patience) {
    ++state.plateaus;
    state.cooldown = cooldown;
    state.bad = 0;
  }
}

double PlateauRule::rate_after(int64_t plateaus, double peak) const {
  constexpr double kLeastCut = 1e-8;  // PyTorch ignores a smaller one.
  double rate = peak;
  for (int64_t i = 0; i < plateaus; ++i) {
    const double next = std::max(rate * factor, min_lr);
    if (rate - next <= kLeastCut) break;
    rate = next;
  }
  return rate;
}

}  // namespace lockstep
