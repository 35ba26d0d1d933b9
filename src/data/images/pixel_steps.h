#pragma once

#include "data/images/augment.h"

namespace lockstep {

/// The steps that retouch the pixels of a crop.
std::vector<Kind<AugmentStep>> pixel_steps();

/// Mixup and cutmix.
std::vector<Kind<AugmentStep>> mixing_steps();

}  // namespace lockstep
