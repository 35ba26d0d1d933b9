// Compares each fused kernel with its twin, on the device that is about to be used.
#pragma once

#include <string>

#include "kernels/roster.h"

namespace lockstep {

/// What is wrong with `kernel` on `device`, in words; empty if it starts and agrees with its twin.
/// Throws if the GPU has no memory for the check.
std::string find_fault(Kernel kernel, c10::Device device);

}  // namespace lockstep
