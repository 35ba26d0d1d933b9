#pragma once

#include "core/json.h"

namespace lockstep {

/// A resolved config that was stored in `format`, with what it meant then spelt out in today's keys.
Json migrated_config(Json config, int64_t format);

}  // namespace lockstep
