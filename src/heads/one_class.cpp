#include "heads/one_class.h"

namespace lockstep {

Tensor OneClassHead::summed_loss(const Tensor& outputs, const Tensor& labels) const {
  if (loss.own || labels.is_floating_point()) return plain_losses(outputs, labels).sum();

  const Tensor weights = loss.class_weights.defined() ? loss.class_weights.type_as(outputs) : Tensor();
  return at::cross_entropy_loss(outputs, labels, weights, at::Reduction::Sum, /*ignore_index=*/-100,
                                loss.label_smoothing);
}

Tensor OneClassHead::plain_losses(const Tensor& outputs, const Tensor& labels) const {
  if (!labels.is_floating_point()) {
    if (loss.own) return loss.own(outputs, labels);
    return at::cross_entropy_loss(outputs, labels, /*weight=*/{}, at::Reduction::None);
  }

  // The labels are [N, 1], and some may be missing.
  if (loss.own) return masked_own_loss(loss.own, outputs, labels, labels.nan_to_num().squeeze(1).to(at::kLong));
  const Tensor one_hot = labels == at::arange(outputs.size(1), labels.options());  // All false for a missing one.
  return -(outputs.log_softmax(1) * one_hot).sum(1, /*keepdim=*/true);
}

Tensor OneClassHead::count_correct(const Tensor& outputs, const Tensor& labels) const {
  return (outputs.argmax(1) == labels.flatten()).sum();
}

TensorMap OneClassHead::evaluate(const Tensor& outputs, const Tensor& labels, RowsFor purpose) const {
  TensorMap rows{{"prediction", outputs.argmax(1)}};
  if (purpose == RowsFor::kPredictions) rows["output"] = outputs.to(at::kDouble).softmax(1);
  if (!labels.defined()) return rows;

  rows["loss"] = plain_losses(outputs, labels);
  if (options_.scores_top5) {
    const auto [logits, likeliest] = outputs.topk(std::min<int64_t>(5, outputs.size(1)), /*dim=*/1);
    rows["in_top5"] = (likeliest == labels.view({-1, 1})).any(1);
  }
  return rows;
}

std::vector<Metric> OneClassHead::metrics() const {
  std::vector<Metric> all = as_metrics(class_metrics());
  if (options_.scores_top5) all.push_back({.name = "top5_accuracy", .higher_is_better = true});
  return all;
}

Json OneClassHead::score(const TensorMap& rows) const {
  const Tensor truth = rows.at("truth").flatten();
  Json metrics = score_target(class_metrics(), truth, rows.at("prediction"));
  if (options_.scores_top5)
    metrics["top5_accuracy"] =
        rows.at("in_top5").masked_select(known_labels(truth)).to(at::kDouble).mean().item<double>();
  return metrics;
}

ResultColumns OneClassHead::columns(const TensorMap& rows) const {
  const auto class_in = [this](const Tensor& numbers) {
    return [this, numbers](int64_t row) { return options_.classes[numbers.accessor<int64_t, 1>()[row]]; };
  };
  const Tensor& output = rows.at("output");
  const Tensor likeliest = output.argmax(1);
  const auto its_probability = [output, likeliest](int64_t row) {
    return fmt::format("{:.7g}", output.accessor<double, 2>()[row][likeliest.accessor<int64_t, 1>()[row]]);
  };

  ResultColumns columns;
  if (rows.contains("truth")) columns.push_back({"label", class_in(rows.at("truth"))});
  columns.push_back({"prediction", class_in(likeliest)});
  columns.push_back({"probability", its_probability});
  std::ranges::move(probability_columns(options_.classes, rows), std::back_inserter(columns));
  return columns;
}

void OneClassHead::illustrate(const Evaluated& evaluated, const DrawSample& draw_sample, ReportFigures& figures) const {
  const Tensor truth = evaluated.rows.at("truth").flatten();
  const Tensor known = known_labels(truth);
  const Tensor known_truth = truth.masked_select(known);
  figures.add_confusion(known_truth, evaluated.rows.at("prediction").masked_select(known), options_.classes);

  const Tensor output = evaluated.rows.at("output").index({known});
  figures.add_roc(known_truth.unsqueeze(1) == at::arange(output.size(1)), output, options_.classes);

  if (draw_sample) show_worst_mistakes(evaluated, draw_sample, figures);
}

void OneClassHead::show_worst_mistakes(const Evaluated& evaluated, const DrawSample& draw_sample,
                                       ReportFigures& figures) const {
  constexpr int64_t kMostMistakes = 16;
  const Tensor truth = evaluated.rows.at("truth").flatten();
  const Tensor& predicted = evaluated.rows.at("prediction");
  const Tensor wrong = (truth != predicted) & known_labels(truth);
  const int64_t count = std::min(kMostMistakes, wrong.sum().item<int64_t>());
  if (count == 0) return;

  const Tensor losses = evaluated.rows.at("loss").flatten().nan_to_num();
  const Tensor worst_first = at::where(wrong, losses, -1).argsort(/*dim=*/0, /*descending=*/true);

  figures.add_gallery("The worst mistakes");
  for (int64_t i = 0; i < count; ++i) {
    const auto row = worst_first[i].item<int64_t>();
    const auto said = predicted[row].item<int64_t>();
    const double percent = 100 * evaluated.rows.at("output")[row][said].item<double>();
    figures.add_picture(draw_sample(evaluated.batch_of(row), /*row=*/0),
                        fmt::format("{} taken for {} ({:.0f}%)\n{}", options_.classes[truth[row].item<int64_t>()],
                                    options_.classes[said], percent, evaluated.names[row]));
  }
}

}  // namespace lockstep
