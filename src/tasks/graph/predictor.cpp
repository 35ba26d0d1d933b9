#include "tasks/graph/predictor.h"

#include "tasks/graph/metrics.h"
#include "tasks/graph/prediction_table.h"

namespace lockstep::graph {

Predictor::Predictor(const Config& config)
    : config_(config), graphs_(*config.graphs), network_(config.network->build(config.data, config.outputs())) {}

Tensor Predictor::loss_sum(const Tensor& outputs, const TensorMap& batch) const {
  const Tensor &y = batch.at("y"), &known = batch.at("known");
  if (!config_.loss.own) return summed_loss(*config_.loss.name, outputs, y.type_as(outputs), known);
  const Tensor targets = type_of(config_.data) == TargetType::kMulticlass ? y.squeeze(1).to(at::kLong) : y;
  return at::where(known, config_.loss.own(outputs.type_as(y), targets).view_as(known), 0).type_as(outputs).sum();
}

Tensor Predictor::loss(const TensorMap& batch, const Tensor& counts) {
  const Tensor labels = graphs_.has_gaps() ? counts.clamp_min(1) : counts * batch.at("y").size(1);
  return loss_sum(network_->forward({graphs_.maps(), batch}), batch).view(1) / labels;
}

Tensor Predictor::in_own_units(const Tensor& outputs) const {
  return outputs * at::tensor(*config_.data.target_std).to(outputs) + at::tensor(*config_.data.target_mean).to(outputs);
}

TensorMap Predictor::evaluate(const TensorMap& batch, bool predictions) {
  const Tensor logits = network_->forward({graphs_.maps(), batch}).to(at::kDouble);
  TensorMap rows{{"place", graphs_.maps().rows(batch, kGraph).origin}, {"logits", logits}};
  if (batch.contains("y")) rows["loss"] = loss_sum(logits, batch).view(1);
  if (!predictions) return rows;
  const TargetType type = type_of(config_.data);
  if (type == TargetType::kBinary)
    rows["output"] = (config_.data.classes->empty() ? logits : at::cat({-logits, logits}, 1)).sigmoid();
  if (type == TargetType::kMulticlass) rows["output"] = logits.softmax(1);
  if (type == TargetType::kRegression) rows["output"] = in_own_units(logits);
  return rows;
}

Json Predictor::score(const TensorMap& rows) const {
  const Tensor values = graphs_.values().index_select(0, rows.at("place"));
  Tensor predictions = rows.at("logits");
  if (type_of(config_.data) == TargetType::kMulticlass) predictions = predictions.argmax(1, /*keepdim=*/true);
  if (type_of(config_.data) == TargetType::kRegression) predictions = in_own_units(predictions);
  Json scores = {{"loss", (rows.at("loss").sum() / values.isfinite().sum()).item<double>()}};
  scores.update(score_targets(config_.data, values, predictions, graphs_.unscored()));
  return scores;
}

fs::path Predictor::write_predictions(const fs::path& folder, const std::vector<std::string>& names,
                                      const TensorMap& rows) const {
  std::vector<const Record*> records;
  const auto places = rows.at("place").accessor<int32_t, 1>();
  records.reserve(places.size(0));
  for (int64_t i = 0; i < places.size(0); ++i) records.push_back(&graphs_.record(places[i]));
  fs::path path = folder / "predictions.csv";
  publish_file(path, prediction_table(config_.data, names, records, rows));
  return path;
}

void Predictor::illustrate(const Evaluated& evaluated, Exhibits& exhibits) const {
  const Tensor values = graphs_.values().index_select(0, evaluated.rows.at("place")),
               logits = evaluated.rows.at("logits");
  const DataOptions& data = config_.data;
  if (type_of(data) == TargetType::kRegression) exhibits.add_parity(values, in_own_units(logits), *data.targets);
  if (type_of(data) == TargetType::kBinary) exhibits.add_roc(values, logits, *data.targets);
  if (type_of(data) != TargetType::kMulticlass) return;
  const Tensor known = values.select(1, 0).isfinite();
  exhibits.add_confusion(values.select(1, 0).masked_select(known), logits.argmax(1).masked_select(known),
                         *data.classes);
}

}  // namespace lockstep::graph
