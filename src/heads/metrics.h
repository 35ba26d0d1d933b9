// The metrics of the three heads. Each metric is one row of a table in metrics.cpp. That row makes it appear in
// metrics.jsonl, the report and `lockstep score`, and lets `eval.metric` name it, for every task that has that head.
#pragma once

#include <span>

#include "task/scorer.h"

namespace lockstep {

/// A metric of one target.
struct TargetMetric {
  const char* name;
  bool higher_is_better;

  /// Both tensors are doubles [samples], and hold only the samples whose truth is known. It returns NaN where it is not
  /// defined.
  double (*compute)(const Tensor& truth, const Tensor& predicted);

  /// Whether it is in the target's own units, as an error is. With several targets it then also has a form
  /// "scaled_NAME".
  bool has_units = false;
};

/// For one class per sample. The truth and the predictions are the numbers of classes.
std::span<const TargetMetric> class_metrics();

/// For labels that are present or absent. The truth is 1 or 0, and the predictions are logits.
std::span<const TargetMetric> label_metrics();

/// For regression. The truth and the predictions are in the targets' own units.
std::span<const TargetMetric> regression_metrics();

std::vector<Metric> as_metrics(std::span<const TargetMetric> table);

/// The targets or labels that a model predicts, in the order of its outputs.
struct TargetNames {
  std::vector<std::string> all;
  std::vector<std::string> unscored;  ///< These are left out of the means.
};

/// Every metric of `table` for one target. The tensors are [samples], and `truth` is NaN where it is not known.
Json score_target(std::span<const TargetMetric> table, const Tensor& truth, const Tensor& predicted);

/// The same for each column of [samples, targets], under the targets' `names`.
Json score_each_target(std::span<const TargetMetric> table, const std::vector<std::string>& names, const Tensor& truth,
                       const Tensor& predicted);

/// From those, the plain mean of each metric over the targets for which it is defined.
Json mean_over_targets(const Json& by_target, const std::vector<std::string>& unscored);

/// Those means, and with several targets each one's own metrics under "by_target".
Json summarise_targets(const Json& by_target, const std::vector<std::string>& unscored);

/// Errors in different units can be averaged only as shares of their targets' `deviations`. With several targets, this
/// adds that share for each regression metric that has units.
void add_scaled_errors(Json& by_target, const std::vector<double>& deviations);

}  // namespace lockstep
