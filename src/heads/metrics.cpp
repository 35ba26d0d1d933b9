#include "heads/metrics.h"

#include <array>
#include <cmath>

#include "heads/ranking.h"

namespace lockstep {
namespace {

double mean_of(const Tensor& values) { return values.to(at::kDouble).mean().item<double>(); }

double class_accuracy(const Tensor& truth, const Tensor& predicted) { return mean_of(predicted == truth); }

double label_accuracy(const Tensor& truth, const Tensor& logits) { return mean_of((logits > 0) == truth); }

double roc_auc(const Tensor& truth, const Tensor& logits) { return score_ranking(logits, truth == 1).roc_auc; }

double average_precision(const Tensor& truth, const Tensor& logits) {
  return score_ranking(logits, truth == 1).average_precision;
}

double root_mean_squared_error(const Tensor& truth, const Tensor& predicted) {
  return std::sqrt(mean_of((predicted - truth).square()));
}

double mean_absolute_error(const Tensor& truth, const Tensor& predicted) { return mean_of((predicted - truth).abs()); }

/// The coefficient of determination. It is not defined for a truth that never varies.
double r_squared(const Tensor& truth, const Tensor& predicted) {
  if (truth.numel() == 0 || (truth == truth[0]).all().item<bool>()) return NAN;
  return 1 - mean_of((predicted - truth).square()) / mean_of((truth - truth.mean()).square());
}

constexpr bool kHigherIsBetter = true;
constexpr bool kLowerIsBetter = false;

// Add a metric at the end of its table. The first row is the default of `eval.metric`. The console shows only the loss,
// the first three rows and `eval.metric`, while metrics.jsonl has all. tests/heads/metrics_test.cpp asks for a
// reference value.

constexpr std::array kClassMetrics{
    TargetMetric{"accuracy", kHigherIsBetter, class_accuracy},
};

constexpr std::array kLabelMetrics{
    TargetMetric{"roc_auc", kHigherIsBetter, roc_auc},
    TargetMetric{"average_precision", kHigherIsBetter, average_precision},
    TargetMetric{"accuracy", kHigherIsBetter, label_accuracy},
};

constexpr std::array kRegressionMetrics{
    TargetMetric{"rmse", kLowerIsBetter, root_mean_squared_error, /*has_units=*/true},
    TargetMetric{"mae", kLowerIsBetter, mean_absolute_error, /*has_units=*/true},
    TargetMetric{"r2", kHigherIsBetter, r_squared},
};

double mean_where_defined(const Json& by_target, const std::string& metric, const std::vector<std::string>& unscored) {
  double sum = 0;
  double count = 0;
  for (const auto& [name, metrics] : by_target.items()) {
    const double value = metrics.at(metric);
    if (std::isnan(value) || std::ranges::count(unscored, name) > 0) continue;
    sum += value;
    ++count;
  }
  return sum / count;
}

}  // namespace

std::span<const TargetMetric> class_metrics() { return kClassMetrics; }
std::span<const TargetMetric> label_metrics() { return kLabelMetrics; }
std::span<const TargetMetric> regression_metrics() { return kRegressionMetrics; }

std::vector<Metric> as_metrics(std::span<const TargetMetric> table) {
  std::vector<Metric> metrics;
  for (const TargetMetric& row : table) metrics.push_back({row.name, row.higher_is_better});
  return metrics;
}

Json score_target(std::span<const TargetMetric> table, const Tensor& truth, const Tensor& predicted) {
  const Tensor known = truth.isfinite();
  const Tensor known_truth = truth.masked_select(known).to(at::kDouble);
  const Tensor known_predicted = predicted.masked_select(known).to(at::kDouble);

  Json metrics;
  for (const TargetMetric& row : table) metrics[row.name] = row.compute(known_truth, known_predicted);
  return metrics;
}

Json score_each_target(std::span<const TargetMetric> table, const std::vector<std::string>& names, const Tensor& truth,
                       const Tensor& predicted) {
  Json by_target;
  for (int64_t k = 0; k < truth.size(1); ++k)
    by_target[names.at(k)] = score_target(table, truth.select(1, k), predicted.select(1, k));
  return by_target;
}

Json mean_over_targets(const Json& by_target, const std::vector<std::string>& unscored) {
  Json means = by_target.front();
  if (by_target.size() == 1) return means;

  for (const auto& [metric, mean] : means.items()) mean = mean_where_defined(by_target, metric, unscored);
  return means;
}

Json summarise_targets(const Json& by_target, const std::vector<std::string>& unscored) {
  Json metrics = mean_over_targets(by_target, unscored);
  if (by_target.size() > 1) metrics["by_target"] = by_target;
  return metrics;
}

void add_scaled_errors(Json& by_target, const std::vector<double>& deviations) {
  if (by_target.size() == 1) return;

  size_t target = 0;
  for (Json& metrics : by_target) {
    for (const TargetMetric& row : kRegressionMetrics) {
      if (row.has_units)
        metrics[std::string("scaled_") + row.name] = metrics.at(row.name).get<double>() / deviations.at(target);
    }
    ++target;
  }
}

}  // namespace lockstep
