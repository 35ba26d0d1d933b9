// The distributions of a search space, under Ray Tune's names and with its meanings.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/json.h"

namespace lockstep::sweep {

std::vector<std::string> distribution_names();

/// From a quantile in [0, 1) to a value. Wrong `arguments` are an InputError that says what it takes.
std::function<Json(double)> quantile_function(const std::string& name, const Json& arguments);

}  // namespace lockstep::sweep
