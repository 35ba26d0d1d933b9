// A run keeps a copy of each module's file that its config names, and so outlives the originals.
#pragma once

#include <map>

#include "core/files.h"
#include "core/json.h"
#include "core/run_files.h"

namespace lockstep {

/// The bytes of those files, by the names of their copies.
std::map<std::string, std::string> read_modules(const Json& config);

/// `config`, naming the copies in the run that `place` is or lies in, where there are any.
Json with_kept_modules(Json config, const fs::path& place);

/// `config` with one word for all their paths. Where a file lies is no part of a run; its fingerprint is.
Json without_module_paths(Json config);

}  // namespace lockstep
