#include "heads/several_labels.h"

namespace lockstep {
namespace {

/// The loss of each label, with 0 where it is not known.
Tensor binary_losses(const Tensor& logits, const Tensor& labels, double smoothing, const Tensor& positive_weights) {
  Tensor targets = labels.nan_to_num().type_as(logits);
  if (smoothing > 0) targets = targets * (1 - smoothing) + smoothing / 2;

  const Tensor losses =
      at::binary_cross_entropy_with_logits(logits, targets, /*weight=*/{}, positive_weights, at::Reduction::None);
  return losses * known_labels(labels);
}

}  // namespace

Tensor SeveralLabelsHead::summed_loss(const Tensor& outputs, const Tensor& labels) const {
  if (loss.own) return masked_own_loss(loss.own, outputs, labels, labels.nan_to_num()).sum();

  const Tensor weights = loss.class_weights.defined() ? loss.class_weights.type_as(outputs) : Tensor();
  return binary_losses(outputs, labels, loss.label_smoothing, weights).sum();
}

Tensor SeveralLabelsHead::count_correct(const Tensor& outputs, const Tensor& labels) const {
  return ((outputs > 0) == labels).sum();
}

TensorMap SeveralLabelsHead::evaluate(const Tensor& outputs, const Tensor& labels, RowsFor purpose) const {
  const Tensor logits = outputs.to(at::kDouble);
  TensorMap rows{{"logits", logits}};
  if (purpose == RowsFor::kPredictions) rows["output"] = logits.sigmoid();
  if (!labels.defined()) return rows;

  rows["loss"] = loss.own ? masked_own_loss(loss.own, logits, labels, labels.nan_to_num())
                          : binary_losses(logits, labels, /*smoothing=*/0, /*positive_weights=*/{});
  return rows;
}

std::vector<Metric> SeveralLabelsHead::metrics() const { return as_metrics(label_metrics()); }

Json SeveralLabelsHead::score(const TensorMap& rows) const {
  const Tensor& truth = rows.at("truth");
  const Tensor& logits = rows.at("logits");
  const Json by_label = score_each_target(label_metrics(), options_.labels.all, truth, logits);

  Json metrics;
  if (options_.lists_by_label) {
    metrics = mean_over_targets(by_label, options_.labels.unscored);
    metrics["by_label"] = by_label;
  } else {
    metrics = summarise_targets(by_label, options_.labels.unscored);
  }

  if (options_.micro_accuracy) {
    const auto known = known_labels(truth).sum().item<double>();
    metrics["accuracy"] = count_correct(logits, truth).item<double>() / known;
  }
  return metrics;
}

ResultColumns SeveralLabelsHead::columns(const TensorMap& rows) const {
  const std::vector<std::string>& names = options_.labels.all;
  const auto likely_labels = [&names, output = rows.at("output")](int64_t row) {
    std::string text;
    for (int64_t k = 0; k < std::ssize(names); ++k) {
      if (output.accessor<double, 2>()[row][k] > 0.5) text += (text.empty() ? "" : "|") + names[k];
    }
    return text;
  };

  ResultColumns columns{{"prediction", likely_labels}};
  if (rows.contains("truth"))
    std::ranges::move(truth_columns(affixed("label_", names), rows.at("truth")), std::back_inserter(columns));
  std::ranges::move(probability_columns(names, rows), std::back_inserter(columns));
  return columns;
}

void SeveralLabelsHead::illustrate(const Evaluated& evaluated, const DrawSample& /*draw_sample*/,
                                   ReportFigures& figures) const {
  figures.add_roc(evaluated.rows.at("truth"), evaluated.rows.at("logits"), options_.labels.all);
}

}  // namespace lockstep
