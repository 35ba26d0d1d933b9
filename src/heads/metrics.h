// The metrics of the three heads. Each metric is one row of a table in metrics.cpp. That row makes it appear in
// metrics.jsonl, the report, `eval` with its confidence interval, and `lockstep score`. It also lets `eval.metric` name
// it, for every task that has that head.
#pragma once

#include <span>

#include "heads/tallies.h"

namespace lockstep {

/// The true and the predicted values of one target, in its own units. Both are doubles [samples], and hold only the
/// samples whose truth is known.
struct Amounts {
  Tensor truth, predicted;
};

/// A metric that is computed from a `OneClassTally`, a `LabelTally` or `Amounts`.
template <class Tally>
struct MetricOf {
  const char* name;
  bool higher_is_better;
  double (*compute)(const Tally&);  ///< It returns NaN where the metric is not defined.

  /// For classes: the rows without which there is no such metric.
  const char* needs = nullptr;

  /// For regression: whether it is in the target's own units, as an error is. With several targets it then also has a
  /// form "scaled_NAME".
  bool has_units = false;
};

/// For one class per sample.
std::span<const MetricOf<OneClassTally>> class_metrics();

/// For labels that are present or absent.
std::span<const MetricOf<LabelTally>> label_metrics();

std::span<const MetricOf<Amounts>> regression_metrics();

/// The metrics of classes that these rows allow, and under "by_class" those of each class.
Json score_classes(const OneClassTally& tally, const std::vector<std::string>& names, const TensorMap& rows);

/// Every metric of one label, and the number of its "positives".
Json score_label(const LabelTally& tally);

/// Every metric of each target, under their `names`. The tensors are [samples, targets], and `truth` is NaN where it is
/// not known.
Json score_amounts(const std::vector<std::string>& names, const Tensor& truth, const Tensor& predicted);

/// The targets or labels that a model predicts, in the order of its outputs.
struct TargetNames {
  std::vector<std::string> all;
  std::vector<std::string> unscored;  ///< These are left out of the means.
};

/// An object with the `metrics_of` each of `names`. It takes linear time, where inserting each would search all before.
Json by_name(const std::vector<std::string>& names, const std::function<Json(int64_t)>& metrics_of);

/// The plain mean of each metric over the targets for which it is defined.
Json mean_over_targets(const Json& by_target, const std::vector<std::string>& unscored);

/// Those means, and with several targets each one's own metrics under "by_target".
Json summarise_targets(const Json& by_target, const std::vector<std::string>& unscored);

/// Errors in different units can be averaged only as shares of their targets' `deviations`. With several targets, this
/// adds that share for each regression metric that has units.
void add_scaled_errors(Json& by_target, const std::vector<double>& deviations);

}  // namespace lockstep
