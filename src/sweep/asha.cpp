#include "sweep/asha.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

namespace lockstep::sweep {

bool Asha::passes(int64_t trial, int64_t evaluations, double value) {
  if (std::isnan(value)) return false;
  int64_t rung = -1;
  while (static_cast<double>(grace_) * std::pow(reduction_, rung + 1) <= static_cast<double>(evaluations)) ++rung;
  while (rung >= 0 && rungs_[rung].contains(trial)) --rung;
  if (rung < 0) return true;
  std::vector<double> others(rungs_[rung].size());
  std::ranges::copy(rungs_[rung] | std::views::values, others.begin());
  std::ranges::sort(others);
  rungs_[rung][trial] = value;
  if (others.empty()) return true;
  const double place = (1 - 1 / reduction_) * static_cast<double>(others.size() - 1);
  const auto below = static_cast<size_t>(place);
  return value >= std::lerp(others[below], others[std::min(below + 1, others.size() - 1)], place - std::floor(place));
}

}  // namespace lockstep::sweep
