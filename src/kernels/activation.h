// The activation functions that the fused kernels can apply.
#pragma once

#include <cstdint>

namespace lockstep {

enum class Activation : uint8_t { kNone, kRelu, kSilu };

}  // namespace lockstep
