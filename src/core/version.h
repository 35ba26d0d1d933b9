// The version of lockstep.
#pragma once

namespace lockstep {

/// This release, as in pyproject.toml.
const char* version();

}  // namespace lockstep
