// What a run does after its last step: it averages its best weights, tunes thresholds, scores the test split, and
// writes the result files.
//
// All of this comes after the last checkpoint. So a run that is later made longer forgets it, and equals one that was
// that long from the start.
#pragma once

#include "run/label_audit.h"
#include "run/validator.h"

namespace lockstep {

/// Each of its functions may throw `EvaluationStopped`.
class FinalResults {
 public:
  FinalResults(Job& job, Group& group, RunFolder& folder, Validator& validator)
      : job_(job), group_(group), folder_(folder), validator_(validator), scorer_(job.task.scorer_of_results()) {}

  /// Scores and writes the mean of the weights that `checkpoint.keep_best` has kept.
  void average_best_weights(const KBest& k_best, const Progress& progress);

  /// Lets the task choose its thresholds for these weights, and stores the choices in their config.
  void tune(WeightsFile& best);

  void save_validation_predictions(const WeightsFile& best);

  /// Writes the table of the labels that may be wrong, and the pictures of the likeliest.
  void list_suspect_labels(const LabelAudit& audit, const WeightsFile& best);

  void score_test_split(const WeightsFile& best);

  /// Writes the weights files, and the figures for the report. The model has the best weights afterwards.
  void write(const WeightsFile& best, const WeightsFile& last);

  // These are for the run's summary. Each is null until there is something to say.
  Json averages, tuned, test;

 private:
  [[nodiscard]] double main_metric(const Json& metrics) const { return metrics.at(*job_.config.eval.metric); }

  Job& job_;
  Group& group_;
  RunFolder& folder_;
  Validator& validator_;
  std::shared_ptr<const Scorer> scorer_;  // Tuning replaces it.
};

}  // namespace lockstep
