#include "sweep/asha.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

namespace lockstep::sweep {
namespace {

/// The quantile `share` of some scores, interpolated linearly as in numpy.quantile.
double quantile_of(std::vector<double> scores, double share) {
  std::ranges::sort(scores);
  const double place = share * static_cast<double>(scores.size() - 1);
  const auto below = static_cast<size_t>(place);
  const size_t above = std::min(below + 1, scores.size() - 1);
  return std::lerp(scores[below], scores[above], place - std::floor(place));
}

}  // namespace

bool Asha::passes(int64_t trial, int64_t evaluations, double value) {
  if (std::isnan(value)) return false;

  // Find the highest rung that the trial has reached, and has not been judged at yet.
  int64_t rung = -1;
  while (static_cast<double>(grace_) * std::pow(reduction_, rung + 1) <= static_cast<double>(evaluations)) ++rung;
  while (rung >= 0 && rungs_[rung].contains(trial)) --rung;
  if (rung < 0) return true;

  std::vector<double> others(rungs_[rung].size());
  std::ranges::copy(rungs_[rung] | std::views::values, others.begin());
  rungs_[rung][trial] = value;

  // The trial must be among the best 1 / reduction of those that came to this rung before it.
  if (others.empty()) return true;
  return value >= quantile_of(std::move(others), 1 - 1 / reduction_);
}

}  // namespace lockstep::sweep
