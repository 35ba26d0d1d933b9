// The seam between the engine and what it trains. A task is a few small parts, put together over a dataset that is
// already settled. The engine owns everything else: the loop, precision, ranks, capture, checkpoints and reports.
//
// tasks/image_regression/ is the shortest whole example.
#pragma once

#include "task/illustrator.h"
#include "task/label_judge.h"
#include "task/model.h"
#include "task/objective.h"
#include "task/scorer.h"
#include "task/writer.h"

namespace lockstep {

/// The rows of an ensemble, from those of its members: "output" becomes their mean, and "spread" is their deviation.
TensorMap average_outputs(const std::vector<TensorMap>& members);

struct Task {
  Model model;
  std::shared_ptr<const Objective> objective;
  std::shared_ptr<const Scorer> scorer;
  std::shared_ptr<const Writer> writer;

  // A task hands over the parts below only if it has a use for them.

  Illustrator illustrator;
  LabelJudge label_judge;

  /// Joins the rows of an ensemble's members, with predictions, into rows for the writer and the scorer.
  std::function<TensorMap(const std::vector<TensorMap>& members)> combine = average_outputs;

  /// For `eval` of an ensemble whose rows cannot be joined, such as tallies of masks. It makes a scorer that runs all
  /// members on each batch. The first member is this task's own model, and all outlive the scorer.
  std::function<std::shared_ptr<const Scorer>(const std::vector<StreamingPredictor::Member>&)> scorer_of_ensemble;

  /// Takes the place of `scorer` where a score is a result and not progress, so it may take its time.
  std::shared_ptr<const Scorer> final_scorer;

  /// Whether a sample gets a prediction. One that could not be read may still have its row in the results.
  std::function<bool(int64_t id)> has_prediction = [](int64_t) { return true; };

  /// Chooses thresholds and the like, at the end of a run.
  Tuner tuner;

  /// Adds pictures to the results of `eval` and `predict`.
  std::shared_ptr<const Writer> picture_writer;

  /// If it is set, `predict` uses this in place of the scorer and the writer.
  std::shared_ptr<const StreamingPredictor> streaming;

  /// The scorer of `eval`, of `predict` and of the end of a run.
  [[nodiscard]] const std::shared_ptr<const Scorer>& scorer_of_results() const {
    return final_scorer ? final_scorer : scorer;
  }
};

}  // namespace lockstep
