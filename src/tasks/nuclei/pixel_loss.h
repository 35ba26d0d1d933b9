// HoVer-NeXt's per-pixel targets, and its loss on them.
#pragma once

#include "core/config/section.h"
#include "core/tensor_map.h"
#include "models/own/own_loss.h"

namespace lockstep::nuclei {

/// Turns instance ids [N, H, W] into 0 for background, 1 inside a nucleus, and 2 on its border. A border pixel is one
/// that has a neighbour with another id.
Tensor three_class_map(const Tensor& ids);

/// The vector from each pixel of a nucleus to its centroid, in rows and columns, as [N, 2, H, W]. No id may be over
/// `most_ids`.
Tensor centre_vectors(const Tensor& ids, int64_t most_ids);

struct PixelLossConfig : Section {
  using Section::Section;

  std::string name = option<std::string>(
      "name", "focal", one_of({"focal", "ema", kModuleChoice}),
      "The class loss: focal, cross-entropy weighted by a moving average of the classes' shares, or your own.");
  OwnLoss own{scope()};
  double gamma = option("gamma", 2.0, within(0, 100), "The focal loss multiplies by (1 - p) to this power.");
  double instance_weight = option("instance_weight", 0.1, within(0, 1),
                                  "Weight of the vector and three-class losses; the class loss has the rest.");
  std::string vectors =
      option<std::string>("vectors", "smooth_l1", one_of({"smooth_l1", "l2"}), "The loss of the centre vectors.");
  double label_smoothing =
      option("label_smoothing", 0.0, share(), "Share of the three-class target that is spread over all three.");
};

/// The loss has three terms, whose targets are "vectors", "three_class" and "classes".
class PixelLoss {
 public:
  PixelLoss(const PixelLossConfig& config, int64_t classes);

  /// The moving average of each class's share of the pixels, background included. The `ema` loss weighs classes by it.
  [[nodiscard]] const Tensor& prior() const { return prior_; }

  /// A copy in which all classes weigh the same, so that a validation loss does not depend on the moving average.
  [[nodiscard]] PixelLoss unweighted() const;

  /// Counts each sample's pixels per label of "three_class" and then of "classes", as [N, 3 + 1 + classes].
  [[nodiscard]] Tensor count(const TensorMap& targets) const;

  /// Moves the prior towards the counts of a whole step.
  void observe(const Tensor& counts) const;

  /// Each sample's vector, three-class and class losses, summed over its pixels, as [N, 3].
  [[nodiscard]] Tensor sum(const Tensor& output, const TensorMap& targets) const;

  /// Weighs the three terms and divides them by their denominators. The `sums` [3] may be those of only some samples,
  /// while `counts` are those of the whole step.
  [[nodiscard]] Tensor normalise(const Tensor& sums, const Tensor& counts) const;

 private:
  [[nodiscard]] Tensor class_sums(const Tensor& logits, const Tensor& classes) const;
  [[nodiscard]] Tensor class_weights() const { return (1 - prior_).pow(3); }

  const PixelLossConfig& config_;
  Tensor prior_;
};

}  // namespace lockstep::nuclei
