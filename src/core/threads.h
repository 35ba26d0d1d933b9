#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace lockstep {

/// The cores that this process may run on.
int64_t usable_cores();

/// This machine and those cores, as bytes to compare.
std::string describe_cores();

/// Calls `work(i)` for each i below `count` on `threads` threads, and rethrows an exception of theirs.
void parallel_each(int64_t count, int64_t threads, const std::function<void(int64_t)>& work);

}  // namespace lockstep
