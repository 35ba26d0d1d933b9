// Runs a detector on each image in tiles, and scores the objects of the whole image.
#pragma once

#include "task/scorer.h"
#include "tasks/detection/boxes/box_set.h"

namespace lockstep::detection {

/// It has only the metrics of the data. The detector's own, such as its loss, mean nothing for joined tiles.
class TiledScorer : public Scorer {
 public:
  TiledScorer(std::shared_ptr<const Scorer> of_detector, const BoxSet& set, double min_score)
      : of_detector_(std::move(of_detector)), set_(set), min_score_(min_score) {}

  [[nodiscard]] std::vector<Metric> metrics() const override { return coco_metrics(); }

  /// The rows are those of `listed_rows_of`, since an image may have any number of objects.
  [[nodiscard]] TensorMap evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const override;

  [[nodiscard]] Json score(const TensorMap& rows) const override;
  [[nodiscard]] Rescorer rescorer(const TensorMap& rows) const override;

 private:
  [[nodiscard]] std::vector<Object> find_objects(const Model& model, int64_t id, const Tensor& like) const;

  std::shared_ptr<const Scorer> of_detector_;
  const BoxSet& set_;
  double min_score_;
};

}  // namespace lockstep::detection
