// The registries of augmentation steps: which steps each kind of data can take. A step is a struct in one of the files
// *_steps.cpp, and a row at the end of that file.
#pragma once

#include "data/augment/augmentation.h"

namespace lockstep {

/// For whole images: crops, flips, and all of `pixel_steps` and `mixing_steps`.
AugmentSteps image_steps();

/// For images with boxes.
AugmentSteps box_steps();

/// For tiles with masks.
AugmentSteps mask_steps();

/// For patches of borehole logs.
AugmentSteps log_steps();

/// The steps that change the pixels of a crop.
AugmentSteps pixel_steps();

/// Mixup and cutmix.
AugmentSteps mixing_steps();

}  // namespace lockstep
