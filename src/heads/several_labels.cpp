#include "heads/several_labels.h"

#include "heads/calibration.h"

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

TensorMap SeveralLabelsHead::combine(const std::vector<TensorMap>& members) const {
  std::vector<Tensor> of_members(members.size());
  std::ranges::transform(members, of_members.begin(), [](const TensorMap& rows) { return rows.at("logits"); });
  const Tensor logits = at::stack(of_members);

  // This is the logit of the mean probability. It keeps the order of samples whose probabilities round to 1.
  TensorMap rows = Head::combine(members);
  rows["logits"] = at::log_sigmoid(logits).logsumexp(0) - at::log_sigmoid(-logits).logsumexp(0);
  return rows;
}

std::vector<Metric> SeveralLabelsHead::metrics() const {
  std::vector<Metric> all;
  for (const MetricOf<LabelTally>& row : label_metrics()) all.push_back({row.name, row.higher_is_better});
  return all;
}

Json SeveralLabelsHead::score_tallies(const std::vector<LabelTally>& tallies) const {
  Json by_label = by_name(options_.labels.all, [&](int64_t k) { return score_label(tallies[k]); });
  Json metrics = mean_over_targets(by_label, options_.labels.unscored);

  if (options_.micro_accuracy) {
    double right = 0, known = 0;
    for (const LabelTally& tally : tallies) {
      right += tally.true_positives + tally.true_negatives;
      known += tally.samples();
    }
    metrics["accuracy"] = right / known;
  }

  if (options_.positive_class) metrics["positive_class"] = *options_.positive_class;
  if (options_.lists_by_label || tallies.size() > 1)
    metrics[options_.lists_by_label ? "by_label" : "by_target"] = std::move(by_label);
  return metrics;
}

Rescorer SeveralLabelsHead::rescorer(const TensorMap& rows) const {
  std::vector<LabelCounter> counters;
  for (int64_t k = 0; k < rows.at("truth").size(1); ++k)
    counters.emplace_back(rows.at("truth").select(1, k), rows.at("logits").select(1, k));

  return [this, counters = std::move(counters)](Draws draws) {
    std::vector<LabelTally> tallies(counters.size());
    std::ranges::transform(counters, tallies.begin(), [&](const LabelCounter& one) { return one.tally(draws); });
    return score_tallies(tallies);
  };
}

Json SeveralLabelsHead::baseline(const TensorMap& rows) const {
  std::vector<LabelTally> tallies;
  for (const Tensor& truth : rows.at("truth").unbind(1)) {
    const LabelTally perfect{.true_positives = (truth == 1).sum().item<double>(),
                             .true_negatives = (truth == 0).sum().item<double>()};
    tallies.push_back(perfect.of_constant(perfect.positives() > perfect.negatives()));
  }

  Json metrics = score_tallies(tallies);
  for (const char* key : {"by_label", "by_target", "positive_class"}) metrics.erase(key);
  metrics["predicts"] = "the commoner answer";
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
  add_reliability(figures, evaluated.rows.at("truth"), evaluated.rows.at("logits").sigmoid(), options_.labels.all);
}

}  // namespace lockstep
