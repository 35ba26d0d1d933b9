#include <cmath>

#include "heads/ranking.h"
#include "tasks/classification/classifier.h"

namespace lockstep::classification {

Tensor Tagger::summed_loss(const Tensor& logits, const Tensor& labels, const Tensor& weights) const {
  if (config.loss.own) return at::where(labels.isfinite(), config.loss.own(logits, labels.nan_to_num()), 0).sum();
  const double smoothing = config.loss.label_smoothing;
  const Tensor targets = labels.nan_to_num() * (1 - smoothing) + smoothing / 2;
  return (at::binary_cross_entropy_with_logits(logits, targets, {}, weights, at::Reduction::None) * labels.isfinite())
      .sum();
}

Tensor Tagger::count_right(const Tensor& logits, const Tensor& labels) const { return ((logits > 0) == labels).sum(); }

TensorMap Tagger::evaluate(const TensorMap& batch, bool predictions) {
  TensorMap rows{{"logits", logits(batch.at("images"))}};
  if (predictions) rows["output"] = rows["logits"].to(at::kDouble).sigmoid();
  if (!batch.contains("labels")) return rows;
  rows["label"] = batch.at("labels");
  const Tensor targets = rows["label"].nan_to_num();
  rows["loss"] = config.loss.own
                     ? config.loss.own(rows["logits"], targets).to(at::kDouble)
                     : at::binary_cross_entropy_with_logits(rows["logits"].to(at::kDouble), targets.to(at::kDouble), {},
                                                            {}, at::Reduction::None);
  return rows;
}

Json Tagger::score(const TensorMap& rows) const {
  const Tensor scores = rows.at("logits").to(at::kDouble), labels = rows.at("label").to(at::kDouble);
  const Tensor known = labels.isfinite(), right = ((scores > 0) == labels).to(at::kDouble);
  const auto mean_of_known = [](const Tensor& values, const Tensor& mask) {
    return values.masked_select(mask).mean().item<double>();
  };
  Json by_label;
  for (int64_t k = 0; k < labels.size(1); ++k) {
    const Tensor mask = known.select(1, k);
    const Ranking ranking =
        score_ranking(scores.select(1, k).masked_select(mask), labels.select(1, k).masked_select(mask) == 1);
    by_label[config.data.classes->at(k)] = {{"roc_auc", ranking.roc_auc},
                                            {"average_precision", ranking.average_precision},
                                            {"accuracy", mean_of_known(right.select(1, k), mask)}};
  }
  const std::vector<std::string> unscored = config.shared->unscored_names();
  return {{"loss", mean_of_known(rows.at("loss"), known)},
          {"roc_auc", mean_where_defined(by_label, "roc_auc", unscored)},
          {"average_precision", mean_where_defined(by_label, "average_precision", unscored)},
          {"accuracy", mean_of_known(right, known)},
          {"by_label", by_label}};
}

fs::path Tagger::write_predictions(const fs::path& folder, const std::vector<std::string>& names,
                                   const TensorMap& rows) const {
  const std::vector<std::string>& classes = *config.data.classes;
  const Tensor labels = rows.contains("label") ? rows.at("label").to(at::kDouble) : Tensor();
  std::vector<std::string> header{"sample", "prediction"};
  for (size_t k = 0; labels.defined() && k < classes.size(); ++k) header.push_back("label_" + classes[k]);
  const auto probabilities = rows.at("output").accessor<double, 2>();
  return write_table(folder, header, rows, [&](int64_t row) {
    std::vector<std::string> cells{names[row], ""};
    for (int64_t k = 0; k < std::ssize(classes); ++k) {
      if (probabilities[row][k] > 0.5) cells[1] += (cells[1].empty() ? "" : "|") + classes[k];
      if (!labels.defined()) continue;
      const double label = labels.accessor<double, 2>()[row][k];
      cells.push_back(std::isnan(label) ? "" : fmt::to_string(label));
    }
    return cells;
  });
}

void Tagger::illustrate(const Evaluated& evaluated, Exhibits& exhibits) const {
  exhibits.add_roc(evaluated.rows.at("label"), evaluated.rows.at("logits"), *config.data.classes);
}

}  // namespace lockstep::classification
