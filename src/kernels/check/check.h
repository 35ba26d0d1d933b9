// Compares each fused kernel with its twin, on the device that is about to be used.
#pragma once

#include <string>

#include "kernels/roster.h"

namespace lockstep {

/// Describes what is wrong with `kernel` on `device`. The result is empty if the kernel starts and agrees with its
/// twin. This throws if the GPU has too little memory for the check.
std::string find_fault(Kernel kernel, c10::Device device);

}  // namespace lockstep
