#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace lockstep {

/// The cores' worth of time that a container is allowed, as by `docker --cpus`, from its folder of control groups.
std::optional<int64_t> core_quota(const std::filesystem::path& groups);

/// The cores that this process may run on, or its container's quota if that is less.
int64_t usable_cores();

/// This machine and those cores, as bytes to compare.
std::string describe_cores();

/// Calls `work(i)` for each i below `count` on `threads` threads, and rethrows an exception of theirs.
void parallel_each(int64_t count, int64_t threads, const std::function<void(int64_t)>& work);

}  // namespace lockstep
