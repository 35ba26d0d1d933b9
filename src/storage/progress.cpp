#include "storage/progress.h"

namespace lockstep {

// NOLINTBEGIN(misc-const-correctness): the macros declare these variables.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BestScore, step, epoch, value, weights, tested)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KeptWeights, step, value, weights)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlateauState, started, best, bad, cooldown, plateaus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LogWindow, applied, skipped, losses, gradient_norm, rate, loss_scale, running,
                                   running_steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, step, position, evaluated_step, evaluations_since_best, skipped_steps,
                                   window, loss_since_evaluation, steps_since_evaluation, plateau, samples, seconds,
                                   log_lengths, k_best)
// NOLINTEND(misc-const-correctness)

Progress Progress::from_json(const Json& json, int64_t format) {
  nlohmann::json fields = json;

  // Storage format 1 lacks these two fields.
  if (format == 1) fields.at("window").update({{"running", nlohmann::json::array()}, {"running_steps", 0}});

  auto progress = fields.get<Progress>();
  if (fields.contains("best")) progress.best = fields.at("best").get<BestScore>();
  return progress;
}

Json Progress::to_json() const {
  nlohmann::json fields = *this;
  if (best) fields["best"] = *best;
  return fields;
}

}  // namespace lockstep
