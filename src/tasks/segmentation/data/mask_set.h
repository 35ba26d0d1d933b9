// The dataset of images with a class for each pixel.
#pragma once

#include "masks/data/tile_set.h"
#include "tasks/segmentation/data/legend.h"

namespace lockstep::segmentation {

/// Batches are "images" [N, C, S, S] in 0..1; "classes" [N, S, S], which count from 1 and are 0 where a pixel is
/// ignored; and in evaluation "tile" [N], the samples' ids. There a pixel that two tiles share is ignored in the
/// second.
class MaskSet : public masks::TileSet {
 public:
  MaskSet(MasksConfig& data, Augmentation& augmentation, const DataRequest& request)
      : TileSet({}, data, augmentation, request), data_(data) {}

  Listing list(const fs::path& root) override;
  std::vector<Inspection> inspect(const SampleIds& ids, int64_t threads) override;
  void settle(const Splits& splits, const SampleIds& offered) override;
  [[nodiscard]] Json totals(const SampleIds& ids) const override { return {{"class_counts", pixels_by_class(ids)}}; }
  [[nodiscard]] std::string summary() const override;
  [[nodiscard]] std::map<int64_t, double> class_amounts(int64_t id) const override;
  [[nodiscard]] std::vector<std::string> unscorable(const SampleIds& ids) const override;
  void check_scorable(const std::string& metric, Split split, const SampleIds& ids) const override;
  [[nodiscard]] TensorMap load(const Pick& pick) const override;
  [[nodiscard]] TensorMap prepare(const TensorMap& loaded) const override;

 protected:
  // The one map has the places of a mask's labels when it is surveyed, and the classes afterwards.
  [[nodiscard]] Tensor read_labels(size_t source) const override;
  Tensor survey_labels(size_t source) override;
  uint64_t survey_tile(int64_t id, const Tensor& labels, uint64_t seed) override;
  [[nodiscard]] Json default_augmentation() const override;

 private:
  [[nodiscard]] std::vector<int64_t> pixels_by_class(const SampleIds& ids) const;

  MasksConfig& data_;
  std::vector<NamedValues> legends_;
  std::vector<std::vector<Label>> labels_;     // By source.
  std::vector<std::vector<int32_t>> classes_;  // By source: the class of each of those labels, once that is settled.
  std::vector<std::vector<int64_t>> pixels_;   // By tile: how many of its own pixels have each of those labels.
};

}  // namespace lockstep::segmentation
