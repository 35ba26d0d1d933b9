// Finds how many cores this process may use, and spreads work over threads.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace lockstep {

/// A container's CPU quota in cores, rounded up, as `docker --cpus` sets it. `groups` is its cgroup folder.
std::optional<int64_t> core_quota(const std::filesystem::path& groups);

/// How many cores this process may run on, or its container's quota if that is less.
int64_t usable_cores();

/// This machine's name and this process's affinity mask, as bytes. They are equal for ranks that share their cores.
std::string describe_cores();

/// Calls `work(i)` for each i below `count` on `threads` threads, and rethrows an exception if a call throws one.
void parallel_each(int64_t count, int64_t threads, const std::function<void(int64_t)>& work);

}  // namespace lockstep
