#include "train/storage/progress.h"

namespace lockstep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BestScore, step, epoch, value, weights)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LogWindow, applied, skipped, losses, gradient_norm, rate, loss_scale)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, step, position, evaluated_step, evaluations_since_best, skipped_steps,
                                   window, samples, seconds, log_lengths)

Progress Progress::from_json(const Json& json) {
  const nlohmann::json fields = json;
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
