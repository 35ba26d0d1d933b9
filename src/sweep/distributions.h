// The distributions of a search space, under Ray Tune's names and with its meanings.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/json.h"

namespace lockstep::sweep {

std::vector<std::string> distribution_names();

/// Returns a distribution's inverse CDF, which maps a quantile in [0, 1) to a value. Wrong `arguments` are an
/// InputError that says what the distribution takes.
std::function<Json(double)> quantile_function(const std::string& name, const Json& arguments);

}  // namespace lockstep::sweep
