// Cross-entropy with Dice.
//
// The cross-entropy is a mean over the labelled pixels. The Dice loss, 1 - 2 sum(p y) / (sum(p) + sum(y)), is taken for
// each tile and each class that its mask has, and is a mean over those pairs. So both are a sum over tiles, divided by
// a count that follows from the masks alone, and neither depends on how a batch is cut into micro-batches.
#pragma once

#include "core/config/section.h"
#include "models/own/own_loss.h"
#include "task/objective.h"

namespace lockstep::segmentation {

struct LossConfig : Section {
  using Section::Section;

  std::string name = option<std::string>("name", "cross_entropy", one_of({"cross_entropy", kModuleChoice}),
                                         "The loss of each pixel, which the Dice loss is added to; or your own.");
  OwnLoss own{scope()};
  double dice_weight = option("dice_weight", 1.0, at_least(0), "What the Dice loss is multiplied by.");
  std::optional<std::vector<double>> class_weights = optional<std::vector<double>>(
      "class_weights", at_least(0), "For each class, how much one of its pixels counts in the cross-entropy.");
};

/// Its targets are "classes" [N, H, W], which count from 1 and are 0 where a pixel is ignored.
class SegmentationLoss : public Objective {
 public:
  SegmentationLoss(const LossConfig& config, int64_t classes, at::Device device);

  /// For each tile: its pixels of each class, and then how many classes it has. int64 [N, classes + 1].
  [[nodiscard]] Tensor count_each(const Tensor& targets) const;

  /// For each tile: the sums of the two terms, [N, 2].
  [[nodiscard]] Tensor sum_each(const Tensor& logits, const Tensor& targets) const;

  /// Divides the `sums` [2] of some tiles by the `counts` of the whole step.
  [[nodiscard]] Tensor normalise(const Tensor& sums, const Tensor& counts) const;

  [[nodiscard]] Tensor count(const TensorMap& batch) const override { return count_each(batch.at("classes")).sum(0); }

  [[nodiscard]] Loss loss(const TensorMap& outputs, const TensorMap& batch, const Tensor& counts) const override {
    return {.terms = normalise(sum_each(outputs.at("output"), batch.at("classes")).sum(0), counts)};
  }

 private:
  const LossConfig& config_;
  int64_t classes_;
  Tensor host_weights_, weights_;  // By target, so the first is 0. Scores are computed on the host.
};

/// Whether each pixel of [N, H, W] has each of the classes 1 to `classes`, as [N, classes, H, W].
inline Tensor one_hot_of(const Tensor& map, int64_t classes) {
  return map.unsqueeze(1) == at::arange(1, classes + 1, map.options()).view({-1, 1, 1});
}

}  // namespace lockstep::segmentation
