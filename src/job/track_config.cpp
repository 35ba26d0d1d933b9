#include "job/track_config.h"

namespace lockstep {

TrackConfig::TrackConfig(const Scope& scope) : Section(scope) {
  // The config is copied into many files, so the message does not repeat the address either.
  if (!mlflow || mlflow->find_first_of("@?") == std::string::npos) return;
  scope["mlflow"].complain(
      "the address may not hold a name, a password or a token. Put them in the variables MLFLOW_TRACKING_USERNAME and "
      "MLFLOW_TRACKING_PASSWORD, or in MLFLOW_TRACKING_TOKEN");
}

}  // namespace lockstep
