#include "heads/one_class.h"

#include "core/text.h"
#include "heads/calibration.h"
#include "heads/negative_class.h"
#include "task/bootstrap.h"

namespace lockstep {

std::optional<int64_t> ClassScoresConfig::positive_among(const std::vector<std::string>& classes) const {
  if (positive_class) {
    const Scope key = scope()["positive_class"];
    if (classes.size() != 2) key.refuse(fmt::format("it is for two classes, and there are {}", classes.size()));
    const auto found = std::ranges::find(classes, *positive_class);
    if (found == classes.end())
      key.refuse(fmt::format("there is no such class; {}", suggest(*positive_class, classes)));
    return found - classes.begin();
  }

  if (classes.size() != 2) return std::nullopt;
  return is_negative_beside(classes[1], classes[0]) ? 0 : 1;
}

bool is_imbalanced(const Splits& splits, const std::function<std::vector<int64_t>(const SampleIds&)>& class_counts) {
  constexpr int64_t kLeastDifference = 5;  // Small splits of balanced data differ by a few samples.
  const auto is_uneven = [&](const SampleIds& ids) {
    const std::vector<int64_t> counts = class_counts(ids);
    const int64_t most = std::ranges::max(counts);
    return std::ranges::any_of(
        counts, [&](int64_t count) { return count > 0 && 2 * most >= 3 * count && most - count >= kLeastDifference; });
  };
  if (splits.folds.empty()) return is_uneven(splits[Split::kTrain]) || is_uneven(splits[Split::kVal]);

  // All folds must come to the same answer.
  SampleIds all;
  for (const SampleIds& fold : splits.folds) all.insert(all.end(), fold.begin(), fold.end());
  return is_uneven(all);
}

OneClassHead::OneClassHead(HeadLoss loss, Options options, const ClassScoresConfig& config)
    : Head(std::move(loss)),
      options_(std::move(options)),
      positive_(config.positive_among(options_.classes)),
      is_ranked_(std::ssize(options_.classes) <= config.auc_classes) {}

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
  rows.merge(rows_to_score(outputs.to(at::kDouble).log_softmax(1), labels));
  return rows;
}

/// What a `ClassCounter` reads. Only the rows for the ranking grow with the number of classes.
TensorMap OneClassHead::rows_to_score(const Tensor& log_probabilities, const Tensor& labels) const {
  const Tensor truth = labels.view({-1, 1});
  const Tensor probabilities = log_probabilities.exp();
  const Tensor one_hot = truth == at::arange(probabilities.size(1), truth.options());

  TensorMap rows{{kConfidence, probabilities.amax(1)},
                 {kSquaredError, (probabilities - one_hot.to(at::kDouble)).square().sum(1)}};
  if (is_ranked_) rows[kLogProbabilities] = log_probabilities.to(at::kFloat);
  if (options_.scores_top5) {
    const auto [values, likeliest] = log_probabilities.topk(std::min<int64_t>(5, probabilities.size(1)), /*dim=*/1);
    rows[kInTop5] = (likeliest == truth).any(1);
  }
  return rows;
}

TensorMap OneClassHead::combine(const std::vector<TensorMap>& members) const {
  TensorMap rows = Head::combine(members);
  rows["prediction"] = rows.at("output").argmax(1);
  if (!rows.contains("truth")) return rows;

  for (const auto& [name, values] : rows_to_score(rows.at("output").log(), rows.at("truth"))) rows[name] = values;
  return rows;
}

std::vector<Metric> OneClassHead::metrics() const {
  std::vector<Metric> all;
  for (const MetricOf<OneClassTally>& row : class_metrics()) {
    const std::string_view needs = row.needs != nullptr ? row.needs : "";
    if ((needs == kLogProbabilities && !is_ranked_) || (needs == kInTop5 && !options_.scores_top5)) continue;
    all.push_back({row.name, row.higher_is_better});
  }

  if (options_.imbalanced) std::iter_swap(all.begin(), std::ranges::find(all, "balanced_accuracy", &Metric::name));
  return all;
}

Rescorer OneClassHead::rescorer(const TensorMap& rows) const {
  return [this, rows, counter = ClassCounter(rows, std::ssize(options_.classes), positive_)](Draws draws) {
    return score_classes(counter.tally(draws), options_.classes, rows);
  };
}

Json OneClassHead::baseline(const TensorMap& rows) const {
  const ClassCounter counter({{"truth", rows.at("truth")}, {"prediction", rows.at("prediction")}},
                             std::ssize(options_.classes), positive_);
  const OneClassTally tally = counter.tally(each_once(rows.at("truth").size(0)));

  Json metrics = score_classes(tally.of_majority(), options_.classes, rows);
  metrics.erase("by_class");
  metrics.erase("positive_class");
  metrics["predicts"] = fmt::format("the commonest class, {}", options_.classes[tally.commonest()]);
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
  show_reliability(known_truth, output, figures);

  if (draw_sample) show_worst_mistakes(evaluated, draw_sample, figures);
}

/// It shows the probabilities that "ece" is about.
void OneClassHead::show_reliability(const Tensor& truth, const Tensor& output, ReportFigures& figures) const {
  const Tensor judged = positive_ ? at::full({output.size(0), 1}, *positive_) : output.argmax(1, /*keepdim=*/true);
  add_reliability(figures, truth.unsqueeze(1) == judged, output.gather(1, judged),
                  {positive_ ? options_.classes[*positive_] : "the predicted class"});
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
