#include "heads/regression.h"

namespace lockstep {

/// The loss of each target, with 0 where it is not known.
Tensor RegressionHead::losses(const Tensor& outputs, const Tensor& labels) const {
  if (loss.own) return masked_own_loss(loss.own, outputs, labels, labels.nan_to_num());

  const Tensor errors = outputs - labels.nan_to_num().type_as(outputs);
  return (loss.name == "l1" ? errors.abs() : errors.square()) * known_labels(labels);
}

Tensor RegressionHead::summed_loss(const Tensor& outputs, const Tensor& labels) const {
  return losses(outputs, labels).sum();
}

TensorMap RegressionHead::evaluate(const Tensor& outputs, const Tensor& labels, RowsFor /*purpose*/) const {
  const Tensor standardised = outputs.to(at::kDouble);
  TensorMap rows{{"output", scaling_.in_own_units(standardised)}};
  if (labels.defined()) rows["loss"] = losses(standardised, labels);
  return rows;
}

std::vector<Metric> RegressionHead::metrics() const {
  // With several targets the scaled errors come first, so that no target's unit outweighs another's in the default.
  std::vector<Metric> all;
  for (const TargetMetric& row : regression_metrics()) {
    if (row.has_units && targets_.all.size() > 1)
      all.push_back({std::string("scaled_") + row.name, row.higher_is_better});
  }
  std::ranges::copy(as_metrics(regression_metrics()), std::back_inserter(all));

  // The default is the error that the loss minimises.
  if (loss.name == "l1") {
    const auto absolute_error = std::ranges::find(all, targets_.all.size() > 1 ? "scaled_mae" : "mae", &Metric::name);
    std::rotate(all.begin(), absolute_error, absolute_error + 1);
  }
  return all;
}

Json RegressionHead::score(const TensorMap& rows) const {
  Json by_target = score_each_target(regression_metrics(), targets_.all, rows.at("truth"), rows.at("output"));
  add_scaled_errors(by_target, *scaling_.std);
  return summarise_targets(by_target, targets_.unscored);
}

ResultColumns RegressionHead::columns(const TensorMap& rows) const {
  ResultColumns columns;
  if (rows.contains("truth")) columns = truth_columns(affixed("", targets_.all, "_true"), rows.at("truth"));
  std::ranges::move(output_columns(targets_.all, rows, /*digits=*/9), std::back_inserter(columns));
  return columns;
}

void RegressionHead::illustrate(const Evaluated& evaluated, const DrawSample& /*draw_sample*/,
                                ReportFigures& figures) const {
  figures.add_parity(evaluated.rows.at("truth"), evaluated.rows.at("output"), targets_.all);
}

}  // namespace lockstep
