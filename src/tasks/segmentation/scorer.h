// Scores a model on labelled tiles. Only a tally of each tile is kept, unless predictions are wanted.
#pragma once

#include "data/data_config.h"
#include "masks/ensemble.h"
#include "tasks/segmentation/loss.h"
#include "tasks/segmentation/metrics.h"

namespace lockstep::segmentation {

class MaskScorer : public Scorer {
 public:
  /// If there is an `ensemble`, it is scored in place of the model.
  MaskScorer(const MasksConfig& data, const DataConfig& splits, std::shared_ptr<const SegmentationLoss> loss,
             masks::Network ensemble = {})
      : data_(data), splits_(splits), loss_(std::move(loss)), ensemble_(std::move(ensemble)) {}

  [[nodiscard]] std::vector<Metric> metrics() const override { return segmentation_metrics(data_); }

  /// The rows have "tallies" [N, 3, classes] and "tile" [N], and with predictions "maps" [N, S, S] of classes from 1.
  [[nodiscard]] TensorMap evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const override;

  [[nodiscard]] Json score(const TensorMap& rows) const override;
  [[nodiscard]] Rescorer rescorer(const TensorMap& rows) const override;

 private:
  const MasksConfig& data_;
  const DataConfig& splits_;
  std::shared_ptr<const SegmentationLoss> loss_;
  masks::Network ensemble_;
};

/// The likeliest class of each pixel of [N, classes, H, W], counted from 1, as int16 [N, H, W] on the host.
inline Tensor likeliest_classes(const Tensor& logits) {
  return (std::get<1>(logits.max(1)) + 1).to(at::kShort).cpu().contiguous();
}

}  // namespace lockstep::segmentation
