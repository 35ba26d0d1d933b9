#pragma once

#include "tasks/nuclei/config.h"
#include "tasks/nuclei/scoring/postprocess.h"

namespace lockstep::nuclei {

/// HoVer-NeXt, its loss, and the watershed that turns its output into nuclei.
class Segmenter : public StreamingTask {
 public:
  explicit Segmenter(Config& config);

  torch::nn::Module& model() override { return network_; }
  TensorMap state() override { return {{"class_prior", loss_.prior()}}; }
  [[nodiscard]] Translation translate(const TensorMap& weights) const override { return {network_.translate(weights)}; }
  [[nodiscard]] Treatment treatment(const std::string& parameter) const override {
    return {1, parameter.starts_with("encoder.")};
  }
  [[nodiscard]] Span thaw() const override { return config_.model.frozen_for; }
  [[nodiscard]] std::vector<std::string> loss_terms() const override { return {"vectors", "three_class", "class"}; }
  [[nodiscard]] int64_t count_size() const override { return 3 + 1 + std::ssize(*config_.data.classes); }
  [[nodiscard]] Tensor count(const TensorMap& batch) const override { return loss_.count(batch).sum(0); }
  Tensor loss(const TensorMap& batch, const Tensor& counts) override;
  [[nodiscard]] bool can_share_norms() const override { return network_.encoder().can_share_norms(); }
  [[nodiscard]] bool takes_channels_last() const override { return network_.encoder().takes_channels_last(); }
  TensorMap evaluate(const TensorMap& batch, bool predictions) override;
  void begin_final_scoring() override { views_ = config_.views.views; }
  Json tune(const std::function<TensorMap()>& evaluate_validation) override;
  [[nodiscard]] Json score(const TensorMap& rows) const override;
  [[nodiscard]] Destination destination(int64_t id) const override;
  void write_index(const fs::path& folder, const std::vector<std::string>& names,
                   const std::vector<std::string>& results, const TensorMap& rows) const override;
  TensorMap predict(int64_t id, const std::vector<Task*>& ensemble, const fs::path& folder) override;
  [[nodiscard]] fs::path write_predictions(const fs::path& folder, const std::vector<std::string>& names,
                                           const TensorMap& rows) const override;
  [[nodiscard]] std::vector<std::string> result_files() const override {
    if (config_.tiles == nullptr) return {"predictions.csv"};
    return {"predictions.csv", "predictions.npy"};
  }
  [[nodiscard]] Picture picture_of(const TensorMap& batch, int64_t row) const override;
  [[nodiscard]] int64_t samples_to_illustrate() const override { return 6; }
  void illustrate(const Evaluated& evaluated, Exhibits& exhibits) const override;

 private:
  [[nodiscard]] Tensor forward(const Tensor& images) const;

  /// [N, H, W, 3 + 1 + classes] on the host, from images in 0..1: the mean over the views of the softmax of the
  /// members' mean output. `plain` is that output for the images as they are, if it is at hand.
  [[nodiscard]] Tensor probabilities(const Tensor& images, const std::vector<const Segmenter*>& members,
                                     const Tensor& plain = {}) const;

  /// The validation figures of each recipe, from one pass of the network.
  std::vector<Json> score_each(const std::vector<Recipe>& recipes,
                               const std::function<TensorMap()>& evaluate_validation);

  /// For each class, the first of nine values of one threshold that scores best; or one for all, if that is better.
  std::vector<double> search(std::vector<double> Recipe::* threshold,
                             const std::function<TensorMap()>& evaluate_validation);

  const Config& config_;
  HoverNext network_;
  PixelLoss loss_;
  Stains stains_;
  int64_t views_ = 0;
  Recipe recipe_;
  std::vector<Recipe> candidates_;  // During a search, what is tried in place of `recipe_`.
};

}  // namespace lockstep::nuclei
