// PyTorch's ReduceLROnPlateau, with a relative threshold.
#pragma once

#include "optim/schedule.h"

namespace lockstep {

struct PlateauState {
  bool started = false;
  double best = 0;
  int64_t bad = 0, cooldown = 0, plateaus = 0;
};

struct PlateauSchedule : Schedule {
  using Schedule::Schedule;

  static constexpr const char* kTrainingLoss = "train_loss";

  Auto<std::string> monitor = automatic<std::string>(
      "monitor", {}, "What to watch at each eval.every: train_loss, or a validation metric; eval.metric if it can.");
  double factor = option("factor", 0.5, share(), "What the rate is multiplied by on a plateau.");
  int64_t patience =
      option<int64_t>("patience", 10, at_least(0), "A plateau is more evaluations in a row than this with no gain.");
  double threshold = option("threshold", 1e-4, share(), "Share by which a figure must beat the best to be a gain.");
  int64_t cooldown = option<int64_t>("cooldown", 0, at_least(0), "Evaluations after a plateau that are not counted.");
  double min_lr = option("min_lr", 0.0, at_least(0), "The rate is never cut below this.");

  void observe(PlateauState& state, double value, bool higher_is_better) const;

  [[nodiscard]] double decay(double peak, double progress, const Clock& clock) const override;
};

}  // namespace lockstep
