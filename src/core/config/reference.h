// The declared options, written out for people and for editors.
#pragma once

#include <string>
#include <vector>

#include "core/config/scope.h"

namespace lockstep {

/// A paragraph an option, for the terminal.
std::string options_as_text(const std::vector<Declaration>& options);
std::string options_as_markdown(const std::vector<Declaration>& options);

/// A JSON Schema of the config.
Json options_as_schema(const std::vector<Declaration>& options);

}  // namespace lockstep
