// Builds a sweep's best.yaml, the config with which a user trains the best setting again.
#pragma once

#include "core/json.h"

namespace lockstep::sweep {

/// Returns the config as the user gave it, without the sweep section and with a trial's `values` in it. Each value is
/// spelt as in the trial's `resolved` config, so that paths hold from any folder. Nothing that was settled from the
/// data is included, since it would be wrong for other data.
Json best_config(const Json& given, const Json& values, const Json& resolved);

}  // namespace lockstep::sweep
