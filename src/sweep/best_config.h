#pragma once

#include "core/json.h"

namespace lockstep::sweep {

/// The contents of best.yaml: the config as the user gave it, less the sweep, with a trial's `values` in it. The
/// trial's `resolved` config spells each of those, so that paths hold from any folder. Nothing that was settled from
/// the data is included, since it would be wrong for other data.
Json best_config(const Json& given, const Json& values, const Json& resolved);

}  // namespace lockstep::sweep
