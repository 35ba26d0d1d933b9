// Scores any detector. It adds the metrics of the data, such as COCO's mean average precision, to the detector's own.
#pragma once

#include "task/scorer.h"
#include "tasks/detection/object_set.h"

namespace lockstep::detection {

class ObjectScorer : public Scorer {
 public:
  ObjectScorer(std::shared_ptr<const Scorer> of_detector, const ObjectSet& set)
      : of_detector_(std::move(of_detector)), set_(set) {}

  [[nodiscard]] std::vector<Metric> metrics() const override;

  /// Padding changes a little what a backbone sees. The images of each size therefore run by themselves, so that an
  /// image's detections do not depend on its batch.
  [[nodiscard]] TensorMap evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const override;

  [[nodiscard]] Json score(const TensorMap& rows) const override;
  [[nodiscard]] Rescorer rescorer(const TensorMap& rows) const override;

 private:
  [[nodiscard]] TensorMap evaluate_by_size(const Model& model, const TensorMap& batch, RowsFor purpose) const;

  std::shared_ptr<const Scorer> of_detector_;
  const ObjectSet& set_;
};

}  // namespace lockstep::detection
