#pragma once

#include <string>

#include "core/json.h"

namespace lockstep {

/// {"loss": 0.31234, "accuracy": 0.9} as "loss 0.3123  accuracy 0.9000".
std::string format_figures(const Json& figures);

/// A line for each target, if the figures are means over several.
std::vector<std::string> format_targets(const Json& figures);

}  // namespace lockstep
