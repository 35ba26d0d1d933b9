// DETR's loss: each object is matched to one query, and all other queries should say "no object".
#pragma once

#include "models/own/own_loss.h"
#include "tasks/detection/detr/detr.h"
#include "tasks/detection/geometry.h"
#include "tasks/detection/targets.h"

namespace lockstep::detection {

struct TermWeights : Section {
  using Section::Section;

  double label = option("class", 1.0, at_least(0), "Of the class.");
  double distance = option("distance", 5.0, at_least(0), "Of the distance between the boxes or sinusoids.");
  double giou = option("giou", 2.0, at_least(0), "Of the overlap of the boxes.");
};

struct SetLossConfig : Section {
  using Section::Section;

  std::string name = option<std::string>("name", "cross_entropy", one_of({"cross_entropy", "focal", kModuleChoice}),
                                         "The loss of the class.");
  OwnLoss own{scope()};
  double gamma = option("gamma", 2.0, within(0, 100), "The focal loss multiplies by (1 - p) to this power.");
  double no_object_weight =
      option("no_object_weight", 0.1, within(1e-6, 1e6), "Weight in the class loss of a query that has no object.");
  std::string distance =
      option<std::string>("distance", "l1", one_of({"l1", "l2"}),
                          "Absolute or squared differences, in the loss. Matching takes absolute ones.");
  bool auxiliary = option("auxiliary", true, {}, "Add the losses of all decoder layers, not only the last one's.");
  TermWeights weights{scope()["weights"]}, costs{scope()["costs"]};
};

class SetLoss {
 public:
  SetLoss(const SetLossConfig& config, Geometry geometry) : config_(config), geometry_(std::move(geometry)) {}

  [[nodiscard]] std::vector<std::string> terms() const;

  enum Count : uint8_t { kObjects, kMatched, kUnmatched };

  /// [N, 3]: each image's objects, its matched queries and its other queries.
  static Tensor count(const Targets& targets, int64_t queries);

  /// [layers, N, T, queries]: what it would cost to match each object to each query.
  [[nodiscard]] Tensor costs(const Predictions& predictions, const Targets& targets) const;

  struct Sums {
    Tensor terms;   ///< [N, terms], over all layers, with no weights or denominators.
    Tensor labels;  ///< [layers, N, queries]: the class that each query should say.
  };

  [[nodiscard]] Sums sum(const Predictions& predictions, const Targets& targets) const;

  /// [terms], weighted, from the sums [terms] of some images and the counts [3] of all.
  [[nodiscard]] Tensor normalise(const Tensor& sums, const Tensor& counts) const;

 private:
  const SetLossConfig& config_;
  Geometry geometry_;
};

}  // namespace lockstep::detection
