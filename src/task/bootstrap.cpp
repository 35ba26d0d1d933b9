#include "task/bootstrap.h"

#include <cmath>

#include "core/random.h"
#include "core/threads.h"

namespace lockstep {
namespace {

/// The values of all resamples are held at once, so a table of more classes than this gets no intervals.
constexpr size_t kMostClassesWithIntervals = 2000;

bool gets_intervals(const std::string& name, const Json& value, bool at_top) {
  if (value.is_object()) return value.size() <= kMostClassesWithIntervals && !(at_top && name == "baseline");
  return value.is_number_float();
}

/// Appends the value that `resampled` has for each of `metrics`, or NaN if it has none.
void flatten_like(const Json& metrics, const Json& resampled, bool at_top, std::vector<double>& values) {
  static const Json kMissing = Json::object();

  // The two mostly have the same names in the same order, which spares a search among all classes.
  auto next = resampled.begin();
  for (const auto& [name, value] : metrics.items()) {
    const auto found = next != resampled.end() && next.key() == name ? next : resampled.find(name);
    if (found != resampled.end()) next = std::next(found);
    if (!gets_intervals(name, value, at_top)) continue;

    const Json& own = found != resampled.end() ? *found : kMissing;
    if (value.is_object()) {
      flatten_like(value, own, /*at_top=*/false, values);
    } else {
      values.push_back(number_or_nan(own));
    }
  }
}

/// The inverse: an object like `metrics`, with the `next` interval in the place of each value, unless that is null.
Json shape_like(const Json& metrics, bool at_top, const std::function<Json(double)>& next) {
  Json intervals = Json::object();
  for (const auto& [name, value] : metrics.items()) {
    if (!gets_intervals(name, value, at_top)) continue;
    Json own = value.is_object() ? shape_like(value, /*at_top=*/false, next) : next(value);
    if (!own.empty()) intervals[name] = std::move(own);
  }
  return intervals;
}

std::vector<int32_t> draw_resample(const std::vector<RowSet>& sets, int64_t resample) {
  Random random(/*seed=*/0, Purpose::kEvaluation, {std::ssize(sets), resample});
  std::vector<int32_t> of_sets(sets.size());
  size_t rows = 0;
  for (const RowSet& set : sets) {
    ++of_sets[random.below(std::ssize(sets))];
    rows += set.size();
  }

  std::vector<int32_t> draws(rows);
  for (size_t i = 0; i < sets.size(); ++i) {
    for (const int64_t row : sets[i]) draws[row] = of_sets[i];
  }
  return draws;
}

/// Interpolates between the two nearest values, as NumPy does.
double quantile_of_sorted(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], place - std::floor(place));
}

}  // namespace

Json bootstrap_intervals(const Json& metrics, const Rescorer& rescorer, const std::vector<RowSet>& sets,
                         const BootstrapOptions& options, int64_t threads) {
  std::vector<std::vector<double>> by_resample(options.resamples);
  parallel_each(options.resamples, threads, [&](int64_t resample) {
    flatten_like(metrics, rescorer(draw_resample(sets, resample)), /*at_top=*/true, by_resample[resample]);
  });

  size_t metric = 0;
  return shape_like(metrics, /*at_top=*/true, [&](double value) -> Json {
    std::vector<double> defined;
    for (const std::vector<double>& values : by_resample) {
      if (std::isfinite(values[metric])) defined.push_back(values[metric]);
    }
    ++metric;
    if (2 * defined.size() <= by_resample.size()) return {};

    std::ranges::sort(defined);
    const double tail = (1 - options.confidence) / 2;

    // Resampling raises some metrics, such as an interpolated average precision, so far that the value itself is left
    // out.
    return Json::array(
        {std::fmin(value, quantile_of_sorted(defined, tail)), std::fmax(value, quantile_of_sorted(defined, 1 - tail))});
  });
}

}  // namespace lockstep
