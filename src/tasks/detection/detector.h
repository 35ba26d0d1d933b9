#pragma once

#include "tasks/detection/config.h"

namespace lockstep::detection {

/// DETR and its loss, on the objects of the config's dataset.
class Detector : public Task {
 public:
  explicit Detector(Config& config);

  torch::nn::Module& model() override { return detr_; }
  [[nodiscard]] Translation translate(const TensorMap& weights) const override {
    return {detr_.translate(weights), "class_embed", *config_.data.classes};
  }
  [[nodiscard]] Treatment treatment(const std::string& parameter) const override {
    return {parameter.starts_with("backbone.0.") ? *config_.backbone_rate.factor : 1};
  }
  [[nodiscard]] std::vector<std::string> loss_terms() const override { return loss_.terms(); }
  [[nodiscard]] int64_t count_size() const override { return 3; }
  [[nodiscard]] Tensor count(const TensorMap& batch) const override;
  Tensor loss(const TensorMap& batch, const Tensor& counts) override;
  [[nodiscard]] std::vector<std::string> running_metrics() const override { return {"class_error"}; }
  [[nodiscard]] Tensor running_values() const override { return class_error_; }
  [[nodiscard]] bool can_share_norms() const override { return detr_.backbone().can_share_norms(); }
  [[nodiscard]] bool takes_channels_last() const override { return detr_.backbone().takes_channels_last(); }
  void check_micro_batch(int64_t samples) const override;
  TensorMap evaluate(const TensorMap& batch, bool predictions) override;
  [[nodiscard]] TensorMap combine(const std::vector<TensorMap>& members) const override;
  [[nodiscard]] Json score(const TensorMap& rows) const override;
  [[nodiscard]] fs::path write_predictions(const fs::path& folder, const std::vector<std::string>& names,
                                           const TensorMap& rows) const override;
  [[nodiscard]] std::vector<std::string> result_files() const override;
  void draw_predictions(const fs::path& folder, const TensorMap& rows) const override;
  [[nodiscard]] Picture picture_of(const TensorMap& batch, int64_t row) const override;
  [[nodiscard]] int64_t samples_to_illustrate() const override { return 6; }
  void illustrate(const Evaluated& evaluated, Exhibits& exhibits) const override;

 private:
  [[nodiscard]] Picture bare_picture(const TensorMap& batch, int64_t row) const;
  [[nodiscard]] TensorMap evaluate_unpadded(const TensorMap& batch) const;

  const Config& config_;
  Detr detr_;
  SetLoss loss_;
  Tensor class_error_;
};

}  // namespace lockstep::detection
