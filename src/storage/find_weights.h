// Finds the weights that a path on the command line stands for.
#pragma once

#include <optional>
#include <string>

#include "core/files.h"

namespace lockstep {

/// The weights file that a run folder, a checkpoint or a file stands for. `choice` is that of `--weights`.
fs::path find_weights(const fs::path& model, const std::optional<std::string>& choice);

}  // namespace lockstep
