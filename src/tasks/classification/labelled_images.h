// The dataset of classification. It finds the images and their labels in one of the layouts of layouts/layouts.h.
#pragma once

#include "tasks/classification/config.h"
#include "tasks/classification/labels.h"

namespace lockstep::classification {

/// The "labels" of a batch are as labels.h describes them.
class LabelledImages : public WholeImages {
 public:
  LabelledImages(Config& config, const DataRequest& request)
      : WholeImages(config.images, request), data_(config.data) {}

  Listing list(const fs::path& root) override;
  void settle(const Splits& splits, const SampleIds& offered) override;

  [[nodiscard]] Json describe() const override;
  [[nodiscard]] Json totals(const SampleIds& ids) const override;
  [[nodiscard]] std::string summary() const override;
  [[nodiscard]] std::map<int64_t, double> class_amounts(int64_t id) const override {
    return labels_->class_amounts(id);
  }
  [[nodiscard]] std::vector<std::string> unscorable(const SampleIds& ids) const override {
    return labels_->unscorable(ids);
  }
  void check_scorable(const std::string& metric, Split split, const SampleIds& ids) const override {
    labels_->check_scorable(metric, split, ids);
  }

  [[nodiscard]] std::string label_in_words(int64_t id) const override { return labels_->in_words(id); }

  /// The labels of these samples as they are scored, on the host.
  [[nodiscard]] Tensor labels_of(const SampleIds& ids) const { return labels_->load({.ids = ids}); }

  /// The weight of each class under `loss.balanced`. Empty if there is no training split.
  [[nodiscard]] const std::vector<double>& balancing_weights() const { return balancing_weights_; }

  /// Whether the classes of the training or the validation split are far from equally common.
  [[nodiscard]] bool imbalanced() const { return imbalanced_; }

 private:
  [[nodiscard]] std::string labels_as_text(int64_t id) const override { return labels_->text(id); }
  [[nodiscard]] TensorMap load_labels(const Pick& pick) const override { return {{"labels", labels_->load(pick)}}; }
  [[nodiscard]] Json default_augmentation(Canvas canvas, bool grey) const override;

  ImagesConfig& data_;
  std::unique_ptr<Labels> labels_;  // Null if the set is unlabelled.
  std::vector<double> balancing_weights_;
  bool imbalanced_ = false;
};

}  // namespace lockstep::classification
