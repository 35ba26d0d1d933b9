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
  std::vector<Metric> all = as_metrics(regression_metrics());

  // The default is the error that the loss minimises. With several targets it is scaled, so that their units do not
  // count.
  std::vector<Metric> first{{.name = "rmse", .higher_is_better = false}, {.name = "mae", .higher_is_better = false}};
  if (loss.name == "l1") std::swap(first[0], first[1]);
  if (targets_.all.size() > 1) {
    for (Metric& error : first) error.name = "scaled_" + error.name;
  }

  std::erase_if(all, [&](const Metric& metric) { return std::ranges::count(first, metric.name, &Metric::name) > 0; });
  all.insert(all.begin(), first.begin(), first.end());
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
