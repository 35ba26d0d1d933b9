// Whether 16-bit images keep what they show when they are reduced to 8 bits.
#pragma once

#include "formats/image/image.h"

namespace lockstep {

/// Why images would lose what they show, as advice about `data.white_level`; or nothing. `depth` is that of all of them
/// together, and `given` is that option's value if it has one.
std::string loss_in_8_bits(const Depth& depth, std::optional<int64_t> given, bool for_training);

}  // namespace lockstep
