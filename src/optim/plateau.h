// Cuts the learning rate when a metric has stopped improving. It is PyTorch's ReduceLROnPlateau, with a relative
// threshold.
#pragma once

#include "core/config/section.h"

namespace lockstep {

/// What a run remembers from one evaluation to the next.
struct PlateauState {
  bool started = false;  ///< Whether there has been a finite value.
  double best = 0;
  int64_t bad = 0;       ///< Evaluations in a row with no gain.
  int64_t cooldown = 0;  ///< Evaluations that are still to be ignored.
  int64_t plateaus = 0;  ///< How often the rate has been cut.
};

struct PlateauRule : Section {
  using Section::Section;

  static constexpr const char* kTrainingLoss = "train_loss";

  Auto<std::string> monitor = automatic<std::string>(
      "monitor", {}, "What to watch at each eval.every: train_loss, or a validation metric; eval.metric if it can.");
  double factor = option("factor", 0.5, share(), "What the rate is multiplied by on a plateau.");
  int64_t patience =
      option<int64_t>("patience", 10, at_least(0), "A plateau is more evaluations in a row than this with no gain.");
  double threshold = option("threshold", 1e-4, share(), "Share by which a figure must beat the best to be a gain.");
  int64_t cooldown = option<int64_t>("cooldown", 0, at_least(0), "Evaluations after a plateau that are not counted.");
  double min_lr = option("min_lr", 0.0, at_least(0), "The rate is never cut below this.");

  /// Takes in the monitored value of one evaluation.
  void observe(PlateauState& state, double value, bool higher_is_better) const;

  /// What is left of the rate `peak` after that many plateaus.
  [[nodiscard]] double rate_after(int64_t plateaus, double peak) const;
};

}  // namespace lockstep
