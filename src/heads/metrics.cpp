#include "heads/metrics.h"

#include <array>
#include <cmath>

namespace lockstep {
namespace {

/// The mean of the values that are not NaN.
class DefinedMean {
 public:
  void add(double value) {
    if (std::isnan(value)) return;
    sum_ += value;
    ++count_;
  }

  [[nodiscard]] double value() const { return sum_ / count_; }

 private:
  double sum_ = 0, count_ = 0;
};

// One label, or one class against the others.

double roc_auc(const LabelTally& tally) { return tally.ranking.roc_auc; }
double average_precision(const LabelTally& tally) { return tally.ranking.average_precision; }
double label_accuracy(const LabelTally& tally) {
  return (tally.true_positives + tally.true_negatives) / tally.samples();
}
double sensitivity(const LabelTally& tally) { return tally.true_positives / tally.positives(); }
double specificity(const LabelTally& tally) { return tally.true_negatives / tally.negatives(); }
double label_balanced_accuracy(const LabelTally& tally) { return (sensitivity(tally) + specificity(tally)) / 2; }

/// It is 0 for a label that is present and never predicted, as in scikit-learn, so that such a label lowers the mean.
double label_precision(const LabelTally& tally) {
  const double predicted = tally.true_positives + tally.false_positives;
  return predicted == 0 && tally.positives() > 0 ? 0 : tally.true_positives / predicted;
}

double f1_score(const LabelTally& tally) {
  return 2 * tally.true_positives / (2 * tally.true_positives + tally.false_positives + tally.false_negatives);
}

template <class Tally>
double brier_score(const Tally& tally) {
  return tally.brier;
}

template <class Tally>
double calibration_error(const Tally& tally) {
  return tally.calibration_error;
}

// One class per sample.

double class_accuracy(const OneClassTally& tally) { return tally.right / tally.samples; }
double top5_accuracy(const OneClassTally& tally) { return tally.right_in_top5 / tally.samples; }

template <double (*kMetric)(const LabelTally&)>
double mean_over_classes(const OneClassTally& tally) {
  DefinedMean mean;
  for (const LabelTally& one : tally.classes) mean.add(kMetric(one));
  return mean.value();
}

template <double (*kMetric)(const LabelTally&)>
double of_positive_or_mean(const OneClassTally& tally) {
  return tally.positive ? kMetric(tally.classes[*tally.positive]) : mean_over_classes<kMetric>(tally);
}

// Regression.

double mean_of(const Tensor& values) { return values.mean().item<double>(); }

double mean_squared_error(const Amounts& amounts) { return mean_of((amounts.predicted - amounts.truth).square()); }
double root_mean_squared_error(const Amounts& amounts) { return std::sqrt(mean_squared_error(amounts)); }
double mean_absolute_error(const Amounts& amounts) { return mean_of((amounts.predicted - amounts.truth).abs()); }

/// The coefficient of determination. It is not defined for a truth that never varies.
double r_squared(const Amounts& amounts) {
  const Tensor& truth = amounts.truth;
  if (truth.numel() == 0 || (truth == truth[0]).all().item<bool>()) return NAN;
  return 1 - mean_squared_error(amounts) / mean_of((truth - truth.mean()).square());
}

constexpr bool kHigherIsBetter = true;
constexpr bool kLowerIsBetter = false;

// Add a metric at the end of its table. The first row is the default of `eval.metric`. During training the console
// shows only the loss, the first three rows and `eval.metric`, while metrics.jsonl has all.
// tests/heads/metrics_test.cpp asks for a reference value.

using ClassRow = MetricOf<OneClassTally>;
constexpr std::array kClassMetrics{
    ClassRow{"accuracy", kHigherIsBetter, class_accuracy},
    ClassRow{"balanced_accuracy", kHigherIsBetter, mean_over_classes<sensitivity>},
    ClassRow{"roc_auc", kHigherIsBetter, of_positive_or_mean<roc_auc>, /*needs=*/kLogProbabilities},
    ClassRow{"top5_accuracy", kHigherIsBetter, top5_accuracy, /*needs=*/kInTop5},
    ClassRow{"average_precision", kHigherIsBetter, of_positive_or_mean<average_precision>, /*needs=*/kLogProbabilities},
    ClassRow{"sensitivity", kHigherIsBetter, of_positive_or_mean<sensitivity>},
    ClassRow{"specificity", kHigherIsBetter, of_positive_or_mean<specificity>},
    ClassRow{"precision", kHigherIsBetter, of_positive_or_mean<label_precision>},
    ClassRow{"f1", kHigherIsBetter, of_positive_or_mean<f1_score>},
    ClassRow{"brier", kLowerIsBetter, brier_score, /*needs=*/kSquaredError},
    ClassRow{"ece", kLowerIsBetter, calibration_error, /*needs=*/kConfidence},
};

using LabelRow = MetricOf<LabelTally>;
constexpr std::array kLabelMetrics{
    LabelRow{"roc_auc", kHigherIsBetter, roc_auc},
    LabelRow{"average_precision", kHigherIsBetter, average_precision},
    LabelRow{"accuracy", kHigherIsBetter, label_accuracy},
    LabelRow{"balanced_accuracy", kHigherIsBetter, label_balanced_accuracy},
    LabelRow{"sensitivity", kHigherIsBetter, sensitivity},
    LabelRow{"specificity", kHigherIsBetter, specificity},
    LabelRow{"precision", kHigherIsBetter, label_precision},
    LabelRow{"f1", kHigherIsBetter, f1_score},
    LabelRow{"brier", kLowerIsBetter, brier_score},
    LabelRow{"ece", kLowerIsBetter, calibration_error},
};

using RegressionRow = MetricOf<Amounts>;
constexpr std::array kRegressionMetrics{
    RegressionRow{"rmse", kLowerIsBetter, root_mean_squared_error, /*needs=*/nullptr, /*has_units=*/true},
    RegressionRow{"mae", kLowerIsBetter, mean_absolute_error, /*needs=*/nullptr, /*has_units=*/true},
    RegressionRow{"r2", kHigherIsBetter, r_squared},
};

Json score_one_class(const LabelTally& tally, bool is_ranked) {
  Json metrics;
  metrics["samples"] = std::llround(tally.positives());
  metrics["sensitivity"] = sensitivity(tally);
  metrics["specificity"] = specificity(tally);
  metrics["precision"] = label_precision(tally);
  metrics["f1"] = f1_score(tally);
  if (is_ranked) {
    metrics["roc_auc"] = roc_auc(tally);
    metrics["average_precision"] = average_precision(tally);
  }
  return metrics;
}

}  // namespace

std::span<const MetricOf<OneClassTally>> class_metrics() { return kClassMetrics; }
std::span<const MetricOf<LabelTally>> label_metrics() { return kLabelMetrics; }
std::span<const MetricOf<Amounts>> regression_metrics() { return kRegressionMetrics; }

Json score_classes(const OneClassTally& tally, const std::vector<std::string>& names, const TensorMap& rows) {
  Json metrics;
  for (const ClassRow& row : kClassMetrics) {
    if (row.needs == nullptr || rows.contains(row.needs)) metrics[row.name] = row.compute(tally);
  }
  if (tally.positive) metrics["positive_class"] = names[*tally.positive];

  const bool is_ranked = rows.contains(kLogProbabilities);
  Json by_class = by_name(names, [&](int64_t k) { return score_one_class(tally.classes[k], is_ranked); });
  metrics["by_class"] = std::move(by_class);
  return metrics;
}

Json score_label(const LabelTally& tally) {
  Json metrics;
  for (const LabelRow& row : kLabelMetrics) metrics[row.name] = row.compute(tally);
  metrics["positives"] = std::llround(tally.positives());
  return metrics;
}

Json score_amounts(const std::vector<std::string>& names, const Tensor& truth, const Tensor& predicted) {
  return by_name(names, [&](int64_t k) {
    const Tensor known = truth.select(1, k).isfinite();
    const Amounts amounts{.truth = truth.select(1, k).masked_select(known).to(at::kDouble),
                          .predicted = predicted.select(1, k).masked_select(known).to(at::kDouble)};

    Json metrics;
    for (const RegressionRow& row : kRegressionMetrics) metrics[row.name] = row.compute(amounts);
    return metrics;
  });
}

Json by_name(const std::vector<std::string>& names, const std::function<Json(int64_t)>& metrics_of) {
  Json::object_t entries;
  entries.reserve(names.size());
  for (int64_t k = 0; k < std::ssize(names); ++k) entries.emplace_back(names[k], metrics_of(k));
  return entries;
}

Json mean_over_targets(const Json& by_target, const std::vector<std::string>& unscored) {
  Json means;
  for (const auto& [metric, of_first] : by_target.front().items()) {
    if (of_first.is_number_integer()) continue;  // A count.

    DefinedMean mean;
    for (const auto& [name, metrics] : by_target.items()) {
      if (by_target.size() == 1 || std::ranges::count(unscored, name) == 0) mean.add(metrics.at(metric));
    }
    means[metric] = mean.value();
  }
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
    for (const RegressionRow& row : kRegressionMetrics) {
      if (row.has_units)
        metrics[std::string("scaled_") + row.name] = metrics.at(row.name).get<double>() / deviations.at(target);
    }
    ++target;
  }
}

}  // namespace lockstep
