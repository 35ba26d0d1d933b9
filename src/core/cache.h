// What lockstep has worked out from the data and can work out again, such as an unpacked archive.
#pragma once

#include "core/files.h"

namespace lockstep {

/// The path of the cache entry `name`, a file or a folder that only this user can read. `write` makes it if it is
/// missing or fails its checksum. Of several processes, one makes it.
fs::path cached(const std::string& name, const std::function<void(const fs::path&)>& write);

/// Whether that entry is there and sound.
bool is_cached(const std::string& name);

}  // namespace lockstep
