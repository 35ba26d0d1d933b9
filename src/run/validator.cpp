#include "run/validator.h"

#include <cmath>

#include "run/evaluation.h"

namespace lockstep {

void Validator::validate(const Clock& clock, Progress& progress, StepLog& log, TensorMap& best_weights) {
  std::vector<Score> scores = take_scores(clock.step);
  std::optional<BestScore> best = best_of(progress.best, scores, clock);
  const bool is_new_best = best && best->step == clock.step;
  if (is_new_best && best->tested) add_score(scores, Split::kTest, best->weights);

  // Nothing from here on can be stopped.
  for (const auto& [split, kind, metrics] : scores) {
    log.add_score(clock, split, kind, metrics);
    if (split == Split::kVal)
      k_best_.offer({clock.step, metrics.at(*job_.config.eval.metric), kind}, weights_of(kind), progress);
  }

  if (is_new_best) best_weights = snapshot(weights_of(best->weights));
  progress.best = std::move(best);
  progress.evaluated_step = clock.step;
  progress.evaluations_since_best = is_new_best ? 0 : progress.evaluations_since_best + 1;

  watch_for_plateau(scores, progress);
  progress.loss_since_evaluation = 0;
  progress.steps_since_evaluation = 0;
}

std::vector<Validator::Score> Validator::take_scores(int64_t step) {
  const EvalConfig& config = job_.config.eval;
  const auto save_as = [&](const char* suffix) {
    return config.save_predictions == "all" ? fmt::format("step-{}{}", step, suffix) : "";
  };

  std::vector<Score> scores;
  if (config.score_train) add_score(scores, Split::kTrain, "raw");
  add_score(scores, Split::kVal, "raw", save_as(""));
  if (average_.defined()) add_score(scores, Split::kVal, "ema", save_as("-ema"));
  return scores;
}

/// The better of `best` and the validation scores among `scores`. In a tie the earlier one wins.
std::optional<BestScore> Validator::best_of(std::optional<BestScore> best, const std::vector<Score>& scores,
                                            const Clock& clock) const {
  const EvalConfig& config = job_.config.eval;
  const double sign = job_.metric(*config.metric).higher_is_better ? 1 : -1;

  for (const auto& [split, kind, metrics] : scores) {
    const double value = metrics.at(*config.metric);
    if (split != Split::kVal || !std::isfinite(value)) continue;
    if (best && sign * value <= sign * best->value) continue;
    best = {
        .step = clock.step, .epoch = clock.epoch(), .value = value, .weights = kind, .tested = config.test_each_best};
  }
  return best;
}

TensorMap Validator::rows_of(const Scorer& scorer, Split split, const TensorMap& weights, RowsFor purpose) {
  const Tensor in_training = job_.model.flat().clone();
  const Tensor counters = job_.model.counters().clone();

  copy_tensors(weights, job_.model.weights(), "the checkpoint");
  std::optional<TensorMap> rows = evaluate(job_, scorer, group_, job_.samples(split), purpose);

  job_.model.flat().copy_(in_training);
  job_.model.counters().copy_(counters);
  if (!rows) throw EvaluationStopped();
  return std::move(*rows);
}

Json Validator::score(const Scorer& scorer, Split split, const TensorMap& weights, const std::string& save_as) {
  const TensorMap rows = rows_of(scorer, split, weights, save_as.empty() ? RowsFor::kScores : RowsFor::kPredictions);
  if (!save_as.empty()) {
    folder_.write_validation(save_as, [&](const fs::path& folder) {
      job_.task.writer->write(folder, job_.catalog->names(job_.samples(split)), rows);
    });
  }
  return scorer.score(rows);
}

TensorMap Validator::weights_of(const std::string& kind) const {
  return job_.model.weights(kind == "ema" ? average_ : job_.model.flat());
}

/// A split that has no samples gets no score.
void Validator::add_score(std::vector<Score>& scores, Split split, const std::string& kind,
                          const std::string& save_as) {
  if (job_.samples(split).empty()) return;
  scores.push_back({split, kind, score(*job_.task.scorer, split, weights_of(kind), save_as)});
}

void Validator::watch_for_plateau(const std::vector<Score>& scores, Progress& progress) const {
  const std::optional<PlateauRule>& rule = job_.config.schedule->plateau;
  if (!rule) return;

  const std::string& name = *rule->monitor;
  if (name == PlateauRule::kTrainingLoss) {
    const double loss = progress.loss_since_evaluation / static_cast<double>(progress.steps_since_evaluation);
    rule->observe(progress.plateau, loss, /*higher_is_better=*/false);
  } else {
    const Json& of_raw_weights = std::ranges::find(scores, Split::kVal, &Score::split)->metrics;
    rule->observe(progress.plateau, of_raw_weights.at(name), job_.metric(name).higher_is_better);
  }
}

}  // namespace lockstep
