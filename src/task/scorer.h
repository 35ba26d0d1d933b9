// The third part of a task: how a model is judged.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "task/model.h"

namespace lockstep {

struct Metric {
  std::string name;
  bool higher_is_better;
};

/// What the rows of an evaluation are needed for. Predictions, such as the probability of every class, can take far
/// more memory than scores do.
enum class RowsFor : uint8_t { kScores, kPredictions };

/// One resample of the bootstrap: how often each sample was drawn, in the order of the rows. The engine draws whole
/// groups, so a task knows nothing of them.
using Draws = std::span<const int32_t>;

/// Gives the metrics of a resample, as if each sample stood in the split as often as it was drawn. A metric that is not
/// defined there is NaN or left out. It is called about a thousand times, from several threads at once.
using Rescorer = std::function<Json(Draws)>;

/// The rescorer that repeats the rows of the drawn samples and calls `score`. Each tensor has a row for each sample.
/// All are copied for each resample, so pass only the small ones that `score` reads.
Rescorer rescore_drawn_rows(TensorMap rows, std::function<Json(const TensorMap&)> score);

/// Scoring has two stages. Each batch is turned into rows, on whichever rank it falls to. The engine joins the rows of
/// all batches in order, and the metrics are computed from the whole.
class Scorer {
 public:
  Scorer() = default;
  Scorer(const Scorer&) = delete;
  Scorer& operator=(const Scorer&) = delete;
  virtual ~Scorer() = default;

  /// The metrics that `eval.metric` may name. The first is the default.
  [[nodiscard]] virtual std::vector<Metric> metrics() const = 0;

  /// Runs `model` on a prepared batch. Each tensor of the result has a row for each sample, or no rows at all.
  [[nodiscard]] virtual TensorMap evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const = 0;

  /// Every metric of a whole split, by name. Those of each class stand under "by_class", and those of a trivial
  /// prediction under "baseline". Counts are integers, and get no confidence interval.
  [[nodiscard]] virtual Json score(const TensorMap& rows) const = 0;

  /// For confidence intervals. This call does the slow work, such as sorting and matching, once for all resamples.
  [[nodiscard]] virtual Rescorer rescorer(const TensorMap& rows) const;

  /// True if the rows that `score` reads are one for each batch, because the metrics are the user's own code. The
  /// bootstrap then evaluates small batches, and draws those.
  [[nodiscard]] virtual bool scores_whole_batches() const { return false; }
};

/// Settings that were chosen on validation data, such as thresholds.
struct Tuned {
  Json config = Json::object();          ///< The choices, as a part of a config. It is stored with the best weights.
  std::shared_ptr<const Scorer> scorer;  ///< One that applies them.
};

/// Gives the rows of the validation split, from the best weights and this scorer.
using EvaluateValidation = std::function<TensorMap(const Scorer&)>;

/// Chooses such settings at the end of a run.
using Tuner = std::function<Tuned(const EvaluateValidation&)>;

}  // namespace lockstep
