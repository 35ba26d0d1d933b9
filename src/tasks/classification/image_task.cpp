#include "formats/csv.h"
#include "tasks/classification/classifier.h"

namespace lockstep::classification {
namespace {

BackbonePlan plan_of(const Config& config) {
  const Canvas usual = config.data.canvas();
  BackbonePlan plan{.small_images = std::min(usual.height, usual.width) <= 64,
                    .frozen_norms = config.model.frozen_norms,
                    .frozen_stages = config.model.frozen_stages,
                    .recompute = config.model.recompute,
                    .classes = std::ssize(*config.data.classes),
                    .dropout = config.model.dropout,
                    .sizes = {{usual.height, usual.width}}};
  if (!config.data.multi_scale.range) return plan;
  for (const auto [height, width] : config.data.multi_scale.canvases(usual)) plan.sizes.push_back({height, width});
  return plan;
}

}  // namespace

ImageTask::ImageTask(Config& config)
    : config(config),
      backbone_(config.model.backbone->build(plan_of(config))),
      head_(backbone_->add_head(std::ssize(*config.data.classes), config.model.dropout)) {
  config.model.redraw(*backbone_);
  if (!config.loss.weights.empty()) class_weights_ = at::tensor(config.loss.weights, at::kDouble).to(config.device);
}

Treatment ImageTask::treatment(const std::string& parameter) const {
  return {.thaws = config.model.frozen_for.amount > 0 && !parameter.starts_with(head_.name + "."),
          .is_last_weight = parameter == head_.name + ".weight"};
}

Tensor ImageTask::logits(const Tensor& images) {
  return head_.logits(backbone_->features(images).back()).to(images.scalar_type());
}

Tensor ImageTask::loss(const TensorMap& batch, const Tensor& counts) {
  const Tensor scores = logits(batch.at("images"));
  const Tensor weights = class_weights_.defined() ? class_weights_.type_as(scores) : Tensor();
  Tensor sum = summed_loss(scores, batch.at("labels"), weights);
  Tensor right = count_right(scores.detach(), batch.at("labels")).type_as(sum);
  if (batch.contains("own_share")) {
    const Tensor others = batch.at("labels").roll(1, 0);
    sum = at::lerp(summed_loss(scores, others, weights), sum, batch.at("own_share"));
    right = at::lerp(count_right(scores.detach(), others).type_as(sum), right, batch.at("own_share"));
  }
  const Tensor samples = counts.clamp_min(1);
  accuracy_ = right / samples;
  return sum / samples;
}

void ImageTask::check_micro_batch(int64_t samples) const {
  const Canvas largest = config.data.multi_scale.canvases(config.data.canvas()).back();
  backbone_->check_micro_batch(samples, std::max(largest.height, largest.width));
}

fs::path ImageTask::write_table(const fs::path& folder, std::vector<std::string> first, const TensorMap& rows,
                                const std::function<std::vector<std::string>(int64_t)>& describe) const {
  std::vector<Tensor> parts;
  for (const auto& [field, ending] : {std::pair("output", ""), std::pair("spread", "_std")}) {
    if (!rows.contains(field)) continue;
    parts.push_back(rows.at(field));
    for (const std::string& name : *config.data.classes) first.push_back(fmt::format("p_{}{}", name, ending));
  }
  std::string table = csv_row(first);
  const Tensor joined = at::cat(parts, 1);
  const auto numbers = joined.accessor<double, 2>();
  for (int64_t row = 0; row < numbers.size(0); ++row) {
    std::vector<std::string> cells = describe(row);
    for (int64_t k = 0; k < numbers.size(1); ++k) cells.push_back(fmt::format("{:.7g}", numbers[row][k]));
    table += csv_row(cells);
  }
  fs::path path = folder / "predictions.csv";
  publish_file(path, table);
  return path;
}

}  // namespace lockstep::classification
