// Scores weights during a run, and draws the conclusions: which are the best, and whether there is a plateau.
#pragma once

#include "run/k_best.h"
#include "run/step_log.h"

namespace lockstep {

/// Thrown on every rank when a request to stop has cut an evaluation short.
struct EvaluationStopped : std::exception {};

/// Each of its functions may throw `EvaluationStopped`.
class Validator {
 public:
  /// `average` is the moving average in the model's layout, or undefined.
  Validator(Job& job, Group& group, const RunFolder& folder, KBest& k_best, Tensor average)
      : job_(job), group_(group), folder_(folder), k_best_(k_best), average_(std::move(average)) {}

  /// Takes all scores that are due, and only then records them. So a stop leaves no trace of it.
  void validate(const Clock& clock, Progress& progress, StepLog& log, TensorMap& best_weights);

  /// The rows of a split under these weights. The model is left as it was.
  TensorMap rows_of(const Scorer& scorer, Split split, const TensorMap& weights, RowsFor purpose);

  /// The metrics of those rows. With `save_as`, the predictions are saved under that name in the folder validation/.
  Json score(const Scorer& scorer, Split split, const TensorMap& weights, const std::string& save_as = {});

 private:
  struct Score {
    Split split;
    std::string kind;  ///< "raw" or "ema".
    Json metrics;
  };

  [[nodiscard]] TensorMap weights_of(const std::string& kind) const;
  void add_score(std::vector<Score>& scores, Split split, const std::string& kind, const std::string& save_as = {});
  std::vector<Score> take_scores(int64_t step);
  [[nodiscard]] std::optional<BestScore> best_of(std::optional<BestScore> best, const std::vector<Score>& scores,
                                                 const Clock& clock) const;
  void watch_for_plateau(const std::vector<Score>& scores, Progress& progress) const;

  Job& job_;
  Group& group_;
  const RunFolder& folder_;
  KBest& k_best_;
  Tensor average_;
};

}  // namespace lockstep
