#pragma once

#include "tasks/classification/config.h"
#include "tasks/classification/labels.h"

namespace lockstep::classification {

/// Batches are "images" [N, 3, H, W], normalised, and unless the set is unlabelled "labels". If images are mixed with
/// the ones before them, "own_share" is how much each one's own label counts.
class LabelledImages : public Dataset {
 public:
  LabelledImages(Config& config, const DataRequest& request)
      : config_(config), request_(request), images_(config.pixels.white_level.reading(request.legacy)) {}

  Listing list(const fs::path& root) override;
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) override;
  [[nodiscard]] std::map<int64_t, double> class_amounts(int64_t id) const override {
    return labels_->class_amounts(id);
  }
  void check_scorable(const std::string& metric, Split split, const SampleIds& ids) const override {
    labels_->check_scorable(metric, split, ids);
  }
  [[nodiscard]] std::vector<std::string> unscorable(const SampleIds& ids) const override {
    return labels_->unscorable(ids);
  }
  void settle(const Splits& splits, const SampleIds& offered) override;
  [[nodiscard]] Json describe() const override;
  [[nodiscard]] Json totals(const SampleIds& ids) const override;
  [[nodiscard]] std::string summary() const override;
  void place(const SampleIds& ids, MemoryBudget budget, int64_t threads) override;
  [[nodiscard]] std::vector<int64_t> batch_variants(int64_t samples) const override;
  [[nodiscard]] TensorMap load(const Pick& pick) const override;
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override;

 private:
  void settle_images(const SampleIds& train);

  Config& config_;
  DataRequest request_;
  ImageSet images_;
  std::unique_ptr<Labels> labels_;  // Null if the set is unlabelled.
  std::vector<Canvas> canvases_;    // Of training.
  Normaliser normalise_;
};

}  // namespace lockstep::classification
