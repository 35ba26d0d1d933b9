#pragma once

#include <torch/nn/modules/linear.h>

#include "tasks/classification/config.h"

namespace lockstep::classification {

/// A backbone, a global mean, dropout and the linear layer `fc`, trained by cross-entropy.
class Classifier : public Task {
 public:
  explicit Classifier(Config& config);

  torch::nn::Module& model() override { return *backbone_; }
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
  torch::nn::Linear head_;
};

}  // namespace lockstep::classification
