#include "tasks/classification/classifier.h"

namespace lockstep::classification {

Tensor Classifier::summed_loss(const Tensor& logits, const Tensor& labels, const Tensor& weights) const {
  if (config.loss.own) return config.loss.own(logits, labels).sum();
  return at::cross_entropy_loss(logits, labels, weights, at::Reduction::Sum, -100, config.loss.label_smoothing);
}

Tensor Classifier::count_right(const Tensor& logits, const Tensor& labels) const {
  return (logits.argmax(1) == labels).sum();
}

TensorMap Classifier::evaluate(const TensorMap& batch, bool predictions) {
  const Tensor scores = logits(batch.at("images"));
  TensorMap rows{{"prediction", scores.argmax(1)}};
  if (predictions) rows["output"] = scores.to(at::kDouble).softmax(1);
  if (!batch.contains("labels")) return rows;
  const Tensor& labels = rows["label"] = batch.at("labels");
  rows["loss"] = config.loss.own ? config.loss.own(scores, labels)
                                 : at::cross_entropy_loss(scores, labels, {}, at::Reduction::None);
  rows["in_top5"] = (std::get<1>(scores.topk(std::min<int64_t>(5, scores.size(1)), 1)) == labels.unsqueeze(1)).any(1);
  return rows;
}

Json Classifier::score(const TensorMap& rows) const {
  const auto mean = [](const Tensor& values) { return values.to(at::kDouble).mean().item<double>(); };
  return {{"loss", mean(rows.at("loss"))},
          {"accuracy", mean(rows.at("prediction") == rows.at("label"))},
          {"top5_accuracy", mean(rows.at("in_top5"))}};
}

fs::path Classifier::write_predictions(const fs::path& folder, const std::vector<std::string>& names,
                                       const TensorMap& rows) const {
  const std::vector<std::string>& classes = *config.data.classes;
  const bool labelled = rows.contains("label");
  std::vector<std::string> header{"sample", "prediction", "probability"};
  if (labelled) header.insert(header.begin() + 1, "label");
  const Tensor& output = rows.at("output");
  const Tensor likeliest = output.argmax(1);
  return write_table(folder, header, rows, [&](int64_t row) {
    const int64_t predicted = likeliest.accessor<int64_t, 1>()[row];
    std::vector cells{names[row], classes[predicted],
                      fmt::format("{:.7g}", output.accessor<double, 2>()[row][predicted])};
    if (labelled) cells.insert(cells.begin() + 1, classes[rows.at("label").accessor<int64_t, 1>()[row]]);
    return cells;
  });
}

void Classifier::illustrate(const Evaluated& evaluated, Exhibits& exhibits) const {
  constexpr int64_t kMostMistakes = 16;
  const std::vector<std::string>& classes = *config.data.classes;
  const Tensor &truth = evaluated.rows.at("label"), &predicted = evaluated.rows.at("prediction"),
               &output = evaluated.rows.at("output");
  exhibits.add_confusion(truth, predicted, classes);
  exhibits.add_roc(truth.unsqueeze(1) == at::arange(output.size(1)), output, classes);
  const Tensor wrong = truth != predicted,
               order = at::where(wrong, evaluated.rows.at("loss").nan_to_num(), -1).argsort(0, /*descending=*/true);
  for (int64_t i = 0; i < std::min(kMostMistakes, wrong.sum().item<int64_t>()); ++i) {
    if (i == 0) exhibits.add_gallery("The worst mistakes");
    const auto row = order[i].item<int64_t>(), said = predicted[row].item<int64_t>();
    exhibits.add_picture(picture_of(evaluated.batch_of(row), 0),
                         fmt::format("{} taken for {} ({:.0f}%)\n{}", classes[truth[row].item<int64_t>()],
                                     classes[said], 100 * output[row][said].item<double>(), evaluated.names[row]));
  }
}

}  // namespace lockstep::classification
