#include "tasks/segmentation/loss.h"

namespace lockstep::segmentation {

SegmentationLoss::SegmentationLoss(const LossConfig& config, int64_t classes, at::Device device)
    : Objective({.terms = {config.own ? "pixels" : "cross_entropy", "dice"}, .count_size = classes + 1}),
      config_(config),
      classes_(classes) {
  std::vector<double> weights = config.class_weights.value_or(std::vector<double>(classes, 1));
  if (std::ssize(weights) != classes) {
    config.scope()["class_weights"].refuse(fmt::format("give one for each of the {} classes", classes));
  }
  weights.insert(weights.begin(), 0);
  host_weights_ = at::tensor(weights);
  weights_ = host_weights_.to(device);
}

Tensor SegmentationLoss::count_each(const Tensor& targets) const {
  const Tensor pixels = one_hot_of(targets, classes_).sum({2, 3});
  return at::cat({pixels, (pixels > 0).sum(1, /*keepdim=*/true)}, 1);
}

Tensor SegmentationLoss::sum_each(const Tensor& logits, const Tensor& targets) const {
  const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
  const Tensor truth = one_hot_of(targets, classes_).type_as(logits);
  const Tensor log_probabilities = logits.contiguous().log_softmax(1);

  const Tensor each_pixel =
      config_.own ? config_.own(logits, (targets - 1).clamp_min(0)) : -(log_probabilities * truth).sum(1);
  const Tensor pixel_loss = (each_pixel * weights_.type_as(logits).take(targets)).sum({1, 2});

  // These are [N, classes]. A class that a tile has has a pixel at least, so nothing is added to avoid dividing by 0.
  const Tensor probabilities = log_probabilities.exp() * (targets > 0).unsqueeze(1);
  const Tensor true_pixels = truth.sum({2, 3});
  const Tensor dice = 2 * (probabilities * truth).sum({2, 3}) / (probabilities.sum({2, 3}) + true_pixels.clamp_min(1));
  const Tensor dice_loss = ((1 - dice) * (true_pixels > 0)).sum(1);
  return at::stack({pixel_loss, config_.dice_weight * dice_loss}, /*dim=*/1);
}

Tensor SegmentationLoss::normalise(const Tensor& sums, const Tensor& counts) const {
  // As in PyTorch, the cross-entropy is divided by the sum of its pixels' weights. With no such pixels it is 0.
  const Tensor weights = (counts.is_cpu() ? host_weights_ : weights_).narrow(0, 1, classes_);
  const Tensor totals = at::stack({(counts.narrow(0, 0, classes_) * weights).sum(), counts[classes_].to(at::kDouble)});
  return sums / totals.masked_fill(totals == 0, 1).type_as(sums);
}

}  // namespace lockstep::segmentation
