#include "run/validator.h"

#include <cmath>

#include "optim/plateau.h"
#include "run/evaluation.h"

namespace lockstep {

namespace {

struct Stopped : std::exception {};

}  // namespace

bool Validator::validate(const Clock& clock, Progress& progress, StepLog& log, TensorMap& best_weights) {
  const EvalConfig& config = job_.config.eval;
  std::vector<Score> scores;
  if (config.score_train && !add_score(scores, Split::kTrain, "raw")) return false;
  const auto save_as = [&](const char* suffix) {
    return config.save_predictions == "all" ? fmt::format("step-{}{}", clock.step, suffix) : "";
  };
  if (!add_score(scores, Split::kVal, "raw", save_as(""))) return false;
  if (average_.defined() && !add_score(scores, Split::kVal, "ema", save_as("-ema"))) return false;

  std::optional<BestScore> best = progress.best;
  const double sign = job_.config.metric(*config.metric).higher_is_better ? 1 : -1;
  for (const auto& [split, kind, figures] : scores) {
    const double value = figures.at(*config.metric);
    if (split == Split::kVal && std::isfinite(value) && (!best || sign * value > sign * best->value))
      best = {clock.step, clock.epoch(), value, kind, config.test_each_best};
  }
  const bool is_new = best && best->step == clock.step;
  if (is_new && best->tested && !add_score(scores, Split::kTest, best->weights)) return false;

  for (const auto& [split, kind, figures] : scores) {
    log.add_score(clock, split, kind, figures);
    if (split == Split::kVal) k_best_.offer({clock.step, figures.at(*config.metric), kind}, weights_of(kind), progress);
  }
  if (is_new) best_weights = snapshot(weights_of(best->weights));
  progress.best = std::move(best);
  progress.evaluated_step = clock.step;
  progress.evaluations_since_best = is_new ? 0 : progress.evaluations_since_best + 1;
  watch_for_plateau(scores, progress);
  return true;
}

std::optional<TensorMap> Validator::rows_of(Split split, const TensorMap& weights, bool predictions) {
  const Tensor in_training = job_.model.flat().clone(), counters = job_.model.counters().clone();
  copy_tensors(weights, job_.model.weights(), "the checkpoint");
  auto rows = evaluate(job_, group_, job_.catalog.splits()[split], predictions);
  job_.model.flat().copy_(in_training);
  job_.model.counters().copy_(counters);
  return rows;
}

std::optional<Json> Validator::tune(const TensorMap& weights) try {
  if (job_.catalog.splits()[Split::kVal].empty()) return Json::object();
  return job_.task->tune([&] {
    auto rows = rows_of(Split::kVal, weights, false);
    if (!rows) throw Stopped();
    return *rows;
  });
} catch (const Stopped&) {
  return std::nullopt;
}

std::optional<Json> Validator::score(Split split, const TensorMap& weights, const std::string& save_as) {
  const auto rows = rows_of(split, weights, !save_as.empty());
  if (rows && !save_as.empty()) {
    folder_.write_validation(save_as, [&](const fs::path& folder) {
      static_cast<void>(job_.task->write_predictions(folder, job_.catalog.names(job_.catalog.splits()[split]), *rows));
    });
  }
  return rows ? std::optional(job_.task->score(*rows)) : std::nullopt;
}

TensorMap Validator::weights_of(const std::string& kind) const {
  return job_.model.weights(kind == "ema" ? average_ : job_.model.flat());
}

bool Validator::add_score(std::vector<Score>& scores, Split split, const std::string& kind,
                          const std::string& save_as) {
  if (job_.catalog.splits()[split].empty()) return true;
  const auto figures = score(split, weights_of(kind), save_as);
  if (figures) scores.push_back({split, kind, *figures});
  return figures.has_value();
}

void Validator::watch_for_plateau(const std::vector<Score>& scores, Progress& progress) const {
  const double training_loss = std::exchange(progress.loss_since_evaluation, 0) /
                               static_cast<double>(std::exchange(progress.steps_since_evaluation, 0));
  const auto* schedule = dynamic_cast<const PlateauSchedule*>(job_.config.schedule.get());
  if (schedule == nullptr) return;
  const std::string& name = *schedule->monitor;
  if (name == PlateauSchedule::kTrainingLoss) {
    schedule->observe(progress.plateau, training_loss, false);
  } else {
    const Json& raw = std::ranges::find(scores, Split::kVal, &Score::split)->figures;
    schedule->observe(progress.plateau, raw.at(name), job_.config.metric(name).higher_is_better);
  }
}

}  // namespace lockstep
