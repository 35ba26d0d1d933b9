// The third part of a task: how a model is judged.
#pragma once

#include <functional>
#include <memory>

#include "task/model.h"

namespace lockstep {

struct Metric {
  std::string name;
  bool higher_is_better;
};

/// What the rows of an evaluation are needed for. Predictions, such as the probability of every class, can take far
/// more memory than scores do.
enum class RowsFor : uint8_t { kScores, kPredictions };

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

  /// Runs `model` on a prepared batch. Each tensor of the result is joined along its first axis, which need not count
  /// samples.
  [[nodiscard]] virtual TensorMap evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const = 0;

  /// Every metric of a whole split, by name.
  [[nodiscard]] virtual Json score(const TensorMap& rows) const = 0;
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
