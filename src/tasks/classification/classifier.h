#pragma once

#include "tasks/classification/config.h"

namespace lockstep::classification {

/// A backbone with its own head.
class ImageTask : public Task {
 public:
  explicit ImageTask(Config& config);

  torch::nn::Module& model() override { return *backbone_; }
  [[nodiscard]] Translation translate(const TensorMap& weights) const override {
    return {backbone_->translate(weights), head_.name, *config.data.classes};
  }
  [[nodiscard]] Treatment treatment(const std::string& parameter) const override;
  [[nodiscard]] Span thaw() const override { return config.model.frozen_for; }
  [[nodiscard]] std::vector<std::string> loss_terms() const override { return {*config.loss.name}; }
  Tensor loss(const TensorMap& batch, const Tensor& counts) override;
  [[nodiscard]] std::vector<std::string> running_metrics() const override { return {"accuracy"}; }
  [[nodiscard]] Tensor running_values() const override { return accuracy_; }
  [[nodiscard]] bool can_share_norms() const override { return backbone_->can_share_norms(); }
  [[nodiscard]] bool takes_channels_last() const override { return backbone_->takes_channels_last(); }
  void check_micro_batch(int64_t samples) const override;
  [[nodiscard]] Picture picture_of(const TensorMap& batch, int64_t row) const override {
    return Picture::of_input(config.pixels.undo(batch.at("images")[row]), 160);
  }
  [[nodiscard]] int64_t samples_to_illustrate() const override { return 2000; }

 protected:
  /// [N, classes], in the type of `images` even under autocast.
  Tensor logits(const Tensor& images);

  /// The training loss, summed. `weights` may be undefined.
  [[nodiscard]] virtual Tensor summed_loss(const Tensor& logits, const Tensor& labels, const Tensor& weights) const = 0;

  /// How many of the known labels the logits get right.
  [[nodiscard]] virtual Tensor count_right(const Tensor& logits, const Tensor& labels) const = 0;

  /// Writes predictions.csv: the `first` columns, whose cells `describe` gives for a row, and then the probabilities.
  [[nodiscard]] fs::path write_table(const fs::path& folder, std::vector<std::string> first, const TensorMap& rows,
                                     const std::function<std::vector<std::string>(int64_t)>& describe) const;

  const Config& config;

 private:
  std::shared_ptr<Backbone> backbone_;
  Backbone::Head head_;
  Tensor class_weights_, accuracy_;
};

/// One class an image, by cross-entropy.
class Classifier : public ImageTask {
 public:
  using ImageTask::ImageTask;

  TensorMap evaluate(const TensorMap& batch, bool predictions) override;
  void illustrate(const Evaluated& evaluated, Exhibits& exhibits) const override;
  [[nodiscard]] Json score(const TensorMap& rows) const override;
  [[nodiscard]] fs::path write_predictions(const fs::path& folder, const std::vector<std::string>& names,
                                           const TensorMap& rows) const override;

 protected:
  [[nodiscard]] Tensor summed_loss(const Tensor& logits, const Tensor& labels, const Tensor& weights) const override;
  [[nodiscard]] Tensor count_right(const Tensor& logits, const Tensor& labels) const override;
};

/// Several labels an image, by binary cross-entropy over those that are known.
class Tagger : public ImageTask {
 public:
  using ImageTask::ImageTask;

  [[nodiscard]] int64_t count_size() const override { return 1; }
  [[nodiscard]] Tensor count(const TensorMap& batch) const override { return batch.at("labels").isfinite().sum(); }
  TensorMap evaluate(const TensorMap& batch, bool predictions) override;
  void illustrate(const Evaluated& evaluated, Exhibits& exhibits) const override;
  [[nodiscard]] Json score(const TensorMap& rows) const override;
  [[nodiscard]] fs::path write_predictions(const fs::path& folder, const std::vector<std::string>& names,
                                           const TensorMap& rows) const override;

 protected:
  [[nodiscard]] Tensor summed_loss(const Tensor& logits, const Tensor& labels, const Tensor& weights) const override;
  [[nodiscard]] Tensor count_right(const Tensor& logits, const Tensor& labels) const override;
};

}  // namespace lockstep::classification
