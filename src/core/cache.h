// The on-disk cache. It holds what is slow to derive from the data but can be derived again, such as an unpacked
// archive.
#pragma once

#include "core/files.h"

namespace lockstep {

/// The path of the cache entry `name`, a file or a folder that only this user can read. `write` makes the entry if it
/// is missing or fails its checksum. When several processes ask at once, one makes it and the others wait.
fs::path cached(const std::string& name, const std::function<void(const fs::path&)>& write);

/// Whether the entry `name` exists and matches its checksum.
bool is_cached(const std::string& name);

}  // namespace lockstep
