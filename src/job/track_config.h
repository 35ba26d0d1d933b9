// The `track` keys, which say where a run is sent beside its folder.
#pragma once

#include "core/config/section.h"

namespace lockstep {

struct TrackConfig : Section {
  explicit TrackConfig(const Scope& scope);

  [[nodiscard]] bool wanted() const { return mlflow || wandb; }

  std::optional<std::string> mlflow = optional<std::string>(
      "mlflow", {}, "The address of an MLflow server to send the run to. It may not hold a password.",
      OnResume::kAllow);
  bool wandb = option("wandb", false, {}, "Send the run to Weights & Biases.", OnResume::kAllow);
  std::optional<std::string> project = optional<std::string>(
      "project", {},
      "The project, or MLflow's experiment; by default what the tracker's variables say, or else lockstep.",
      OnResume::kAllow);
  std::optional<std::string> entity =
      optional<std::string>("entity", {}, "The team in Weights & Biases.", OnResume::kAllow);
  std::optional<std::string> name =
      optional<std::string>("name", {}, "The run's name there; by default its folder's.", OnResume::kAllow);
  std::vector<std::string> tags = option<std::vector<std::string>>("tags", {}, {}, "Its tags.", OnResume::kAllow);
  std::vector<std::string> files = option<std::vector<std::string>>(
      "files", {"none"}, one_of({"none", "report", "weights", "checkpoints"}),
      "What to send beside the metrics and the config: the report, which shows images of the data and their names; the "
      "best weights; or those and the checkpoints.",
      OnResume::kAllow);
};

}  // namespace lockstep
