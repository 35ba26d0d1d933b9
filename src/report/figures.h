// Formats metrics for the terminal.
#pragma once

#include <string>

#include "core/json.h"

namespace lockstep {

/// Formats {"loss": 0.31234, "accuracy": 0.9} as "loss 0.3123  accuracy 0.9000". Values that are not numbers are left
/// out.
std::string format_figures(const Json& figures);

/// Returns one line per target if the metrics are means over several targets, and otherwise no lines.
std::vector<std::string> format_targets(const Json& figures);

}  // namespace lockstep
