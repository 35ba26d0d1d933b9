#include "tasks/classification/classifier.h"

#include "core/error.h"
#include "formats/csv.h"

namespace lockstep::classification {

Classifier::Classifier(Config& config)
    : config_(config),
      backbone_(config.model.backbone->build({.small_images = *config.data.image_size <= 64})),
      head_(backbone_->add_head(std::ssize(*config.data.classes), config.model.dropout)) {}

Tensor Classifier::logits(const Tensor& images) {
  return head_.logits(backbone_->features(images).back()).to(images.scalar_type());
}

Tensor Classifier::loss(const TensorMap& batch, const Tensor& counts) {
  return at::cross_entropy_loss(logits(batch.at("images")), batch.at("labels"), {}, at::Reduction::Sum, -100,
                                config_.loss.label_smoothing) /
         counts;
}

void Classifier::check_micro_batch(int64_t samples) const {
  backbone_->check_micro_batch(samples, *config_.data.image_size);
}

TensorMap Classifier::evaluate(const TensorMap& batch, bool predictions) {
  const Tensor scores = logits(batch.at("images"));
  TensorMap rows{{"prediction", scores.argmax(1)}};
  if (predictions) rows["output"] = scores.to(at::kDouble).softmax(1);
  if (!batch.contains("labels")) return rows;
  const Tensor& labels = rows["label"] = batch.at("labels");
  rows["loss"] = at::cross_entropy_loss(scores, labels, {}, at::Reduction::None);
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
  const std::vector<std::string>& classes = *config_.data.classes;
  const bool labelled = rows.contains("label");
  std::vector<std::string> cells{"sample", "prediction", "probability"};
  if (labelled) cells.insert(cells.begin() + 1, "label");
  for (const std::string& name : classes) cells.push_back("p_" + name);
  for (size_t k = 0; rows.contains("spread") && k < classes.size(); ++k)
    cells.push_back(fmt::format("p_{}_std", classes[k]));
  std::string table = csv_row(cells);

  const Tensor likeliest = rows.at("output").argmax(1);
  const auto probabilities = rows.at("output").accessor<double, 2>();
  const auto predictions = likeliest.accessor<int64_t, 1>();
  const auto text = [](double probability) { return fmt::format("{:.7g}", probability); };
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    cells = {names[i], classes[predictions[i]], text(probabilities[i][predictions[i]])};
    if (labelled) cells.insert(cells.begin() + 1, classes[rows.at("label").accessor<int64_t, 1>()[i]]);
    for (int64_t k = 0; k < std::ssize(classes); ++k) cells.push_back(text(probabilities[i][k]));
    for (int64_t k = 0; rows.contains("spread") && k < std::ssize(classes); ++k)
      cells.push_back(text(rows.at("spread").accessor<double, 2>()[i][k]));
    table += csv_row(cells);
  }
  fs::path path = folder / "predictions.csv";
  publish_file(path, table);
  return path;
}

}  // namespace lockstep::classification
