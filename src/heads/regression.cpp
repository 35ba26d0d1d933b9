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
  for (const MetricOf<Amounts>& row : regression_metrics()) {
    if (row.has_units && targets_.all.size() > 1)
      all.push_back({std::string("scaled_") + row.name, row.higher_is_better});
  }
  for (const MetricOf<Amounts>& row : regression_metrics()) all.push_back({row.name, row.higher_is_better});

  // The default is the error that the loss minimises.
  if (loss.name == "l1") {
    const auto absolute_error = std::ranges::find(all, targets_.all.size() > 1 ? "scaled_mae" : "mae", &Metric::name);
    std::rotate(all.begin(), absolute_error, absolute_error + 1);
  }
  return all;
}

Json RegressionHead::score_each(const Tensor& truth, const Tensor& predicted) const {
  Json by_target = score_amounts(targets_.all, truth, predicted);
  add_scaled_errors(by_target, *scaling_.std);
  return by_target;
}

Rescorer RegressionHead::rescorer(const TensorMap& rows) const {
  return rescore_drawn_rows(
      {{"truth", rows.at("truth")}, {"output", rows.at("output")}}, [this](const TensorMap& drawn) {
        return summarise_targets(score_each(drawn.at("truth"), drawn.at("output")), targets_.unscored);
      });
}

Json RegressionHead::baseline(const TensorMap& rows) const {
  const Tensor truth = rows.at("truth").to(at::kDouble);
  Json metrics = mean_over_targets(score_each(truth, truth.nanmean(0).expand_as(truth)), targets_.unscored);
  if (std::isfinite(metrics.at("r2").get<double>())) metrics["r2"] = 0.0;  // Rounding leaves it near 1e-16.
  metrics["predicts"] = "the mean";
  return metrics;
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
