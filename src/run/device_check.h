// Before the first step, the fused kernels are tried on the device, and those that fail give way to their twins.
#pragma once

#include <map>

#include "device/device.h"
#include "distributed/group.h"

namespace lockstep {

/// Ends each message about a kernel or a graph that has failed its check.
inline constexpr const char* kWhatToReport =
    "Please report this to lockstep, with the output of `lockstep doctor --json`";

/// What is wrong with each kernel that fails on this GPU, by its name. Those in `skipped` are not tried.
std::map<std::string, std::string> find_kernel_faults(const Device& device, const std::vector<std::string>& skipped);

/// Skips the kernels in `skipped`, and with a warning those that fail on any rank. Returns the names of them all.
/// If all pass, that is cached for this build, GPU and driver.
std::vector<std::string> choose_kernels(const Device& device, Group& group, const std::vector<std::string>& skipped);

/// Caches that all kernels but those pass here.
void remember_sound_kernels(const Device& device, const std::vector<std::string>& skipped = {});

/// The same, with a note of the kernels that are `skipped` from the start.
std::vector<std::string> choose_kernels_of_run(const Device& device, Group& group, const std::vector<std::string>& skipped);

}  // namespace lockstep
