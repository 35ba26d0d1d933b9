#pragma once

#include "run/k_best.h"
#include "run/step_log.h"

namespace lockstep {

/// Scores weights during a run, and draws the conclusions: which are the best, and whether there is a plateau.
class Validator {
 public:
  /// `average` is the moving average in the model's layout, or undefined.
  Validator(Job& job, Group& group, const RunFolder& folder, KBest& k_best, Tensor average)
      : job_(job), group_(group), folder_(folder), k_best_(k_best), average_(std::move(average)) {}

  /// Takes all scores that are due, and only then records them. False if a stop cut it short, which leaves no trace.
  bool validate(const Clock& clock, Progress& progress, StepLog& log, TensorMap& best_weights);

  /// Leaves the model as it was. Empty if a stop cut it short. With a name, the predictions are saved under it.
  std::optional<Json> score(Split split, const TensorMap& weights, const std::string& save_as = {});

  /// See `Task::tune`. Empty if a stop cut it short.
  std::optional<Json> tune(const TensorMap& weights);

 private:
  struct Score {
    Split split;
    std::string kind;  ///< "raw" or "ema".
    Json figures;
  };

  std::optional<TensorMap> rows_of(Split split, const TensorMap& weights, bool predictions);
  [[nodiscard]] TensorMap weights_of(const std::string& kind) const;
  bool add_score(std::vector<Score>& scores, Split split, const std::string& kind, const std::string& save_as = {});
  void watch_for_plateau(const std::vector<Score>& scores, Progress& progress) const;

  Job& job_;
  Group& group_;
  const RunFolder& folder_;
  KBest& k_best_;
  Tensor average_;
};

}  // namespace lockstep
