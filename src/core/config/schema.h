// The JSON Schema of a config, with which an editor completes keys and marks mistakes.
#pragma once

#include <vector>

#include "core/config/scope.h"

namespace lockstep {

/// Each task gets a schema of its own, which applies when the key `task` names it. Within that, the `name` of a section
/// decides which other keys the section may have.
Json options_as_schema(const std::vector<Declaration>& options);

}  // namespace lockstep
