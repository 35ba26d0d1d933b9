#pragma once

#include "tasks/classification/config.h"

namespace lockstep::classification {

/// A backbone with its own head, trained by cross-entropy.
class Classifier : public Task {
 public:
  explicit Classifier(Config& config);

  torch::nn::Module& model() override { return *backbone_; }
  [[nodiscard]] Translation translate(const TensorMap& weights) const override {
    return {backbone_->translate(weights), head_.name, *config_.data.classes};
  }
  [[nodiscard]] std::vector<std::string> loss_terms() const override { return {"cross_entropy"}; }
  Tensor loss(const TensorMap& batch, const Tensor& counts) override;
  void check_micro_batch(int64_t samples) const override;
  TensorMap evaluate(const TensorMap& batch, bool predictions) override;
  [[nodiscard]] Json score(const TensorMap& rows) const override;
  [[nodiscard]] fs::path write_predictions(const fs::path& folder, const std::vector<std::string>& names,
                                           const TensorMap& rows) const override;

 private:
  /// [N, classes], in the type of `images` even under autocast.
  Tensor logits(const Tensor& images);

  const Config& config_;
  std::shared_ptr<Backbone> backbone_;
  Backbone::Head head_;
};

}  // namespace lockstep::classification
