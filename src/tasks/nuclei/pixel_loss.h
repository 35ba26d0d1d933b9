// What the network should say at each pixel, and the loss.
#pragma once

#include "core/config/section.h"
#include "core/tensor_map.h"
#include "models/script/own_loss.h"

namespace lockstep::nuclei {

/// [N, H, W] of ids to 0 for background, 2 for a pixel that has a neighbour of another id, and else 1.
Tensor three_class_map(const Tensor& ids);

/// [N, 2, H, W]: from each pixel of a nucleus to its centre, in rows and columns. No id is over `most_ids`.
Tensor centre_vectors(const Tensor& ids, int64_t most_ids);

struct PixelLossConfig : Section {
  using Section::Section;

  std::string name = option<std::string>(
      "name", "focal", one_of({"focal", "ema", kScriptChoice}),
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

/// Targets are "vectors", "three_class" and "classes".
class PixelLoss {
 public:
  PixelLoss(const PixelLossConfig& config, int64_t classes);

  /// The share of each class, background included, that the `ema` loss weighs by.
  [[nodiscard]] const Tensor& prior() const { return prior_; }

  /// With all classes weighing the same, so that a score does not depend on where training has got to.
  [[nodiscard]] PixelLoss unweighted() const;

  /// [N, 3 + 1 + classes]: each sample's pixels of each label, in the two maps.
  [[nodiscard]] Tensor count(const TensorMap& targets) const;

  /// Moves the prior towards the counts of a whole step.
  void observe(const Tensor& counts) const;

  /// [N, 3]: the vector, three-class and class losses, with no weights or denominators.
  [[nodiscard]] Tensor sum(const Tensor& output, const TensorMap& targets) const;

  /// [3], weighted, from the sums [3] of some samples and the counts of all.
  [[nodiscard]] Tensor normalise(const Tensor& sums, const Tensor& counts) const;

 private:
  [[nodiscard]] Tensor class_sums(const Tensor& logits, const Tensor& classes) const;
  [[nodiscard]] Tensor class_weights() const { return (1 - prior_).pow(3); }

  const PixelLossConfig& config_;
  Tensor prior_;
};

}  // namespace lockstep::nuclei
