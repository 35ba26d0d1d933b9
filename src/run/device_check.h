// Before the first step, each fused kernel is checked on the device. One that fails is replaced by its twin, which is
// the same computation in plain ATen operators.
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
/// If all pass, that is cached for this build, GPU and driver, and they are not checked again.
std::vector<std::string> choose_kernels(const Device& device, Group& group, const std::vector<std::string>& skipped);

/// Records in the cache that every kernel which is not `skipped` has passed on this device.
void remember_sound_kernels(const Device& device, const std::vector<std::string>& skipped = {});

/// Calls `choose_kernels`, after printing a note of the kernels that are `skipped` from the start.
std::vector<std::string> choose_kernels_of_run(const Device& device, Group& group,
                                               const std::vector<std::string>& skipped);

}  // namespace lockstep
