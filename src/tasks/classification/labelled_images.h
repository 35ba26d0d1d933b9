#pragma once

#include "tasks/classification/config.h"

namespace lockstep::classification {

/// Batches are "images" [N, 3, S, S], normalised, and unless the set is unlabelled "labels" [N].
class LabelledImages : public Dataset {
 public:
  LabelledImages(Config& config, at::Device device, int64_t seed, bool labelled)
      : config_(config), device_(device), seed_(seed), labelled_(labelled) {}

  std::vector<Sample> list(const fs::path& root) override;
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) override;
  void settle(const Splits& splits, const SampleIds& offered) override;
  [[nodiscard]] Json describe() const override { return {{"classes", *config_.data.classes}}; }
  [[nodiscard]] Json totals(const SampleIds& ids) const override;
  [[nodiscard]] std::string summary() const override;
  void place(const SampleIds& ids, int64_t budget, int64_t threads) override;
  [[nodiscard]] TensorMap load(const Pick& pick) const override;
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override;

 private:
  struct Label {
    std::string text, sample;
    std::optional<int64_t> number;
    int64_t index = 0;  ///< Among the classes, once they are settled.
  };

  void settle_classes(const SampleIds& offered);
  void index_labels(const SampleIds& ids);
  void settle_images(const SampleIds& train);
  [[nodiscard]] std::vector<int64_t> class_counts(const SampleIds& ids) const;

  Config& config_;
  at::Device device_;
  int64_t seed_;
  bool labelled_;
  ImageSet images_;
  std::vector<Label> labels_;
  Normaliser normalise_;
};

}  // namespace lockstep::classification
