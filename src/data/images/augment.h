// Geometric augmentation. The host only draws where each crop lies; `crop_images` moves the pixels.
#pragma once

#include <memory>
#include <vector>

#include "core/config/section.h"
#include "core/random.h"
#include "data/images/image_set.h"

namespace lockstep {

struct AugmentStep : KindSection {
  using KindSection::KindSection;

  /// Changes `crop`, whose output is `size` pixels a side.
  virtual void apply(Crop& crop, int64_t size, Random& random) const = 0;
};

using Augmentation = std::vector<std::unique_ptr<AugmentStep>>;

/// Reads a list of steps.
Augmentation read_augmentation(const Scope& list);

/// Whether a step zooms in, in which case evaluation should too.
bool zooms(const Augmentation& steps);

/// The view used for evaluation: the central square, `fraction` of the short side wide.
Crop centre_crop(const ImageFacts& image, int64_t size, double fraction);

/// `crop` after `steps`, with the draws of the sample at `position` of the stream.
Crop augment(Crop crop, int64_t size, const Augmentation& steps, int64_t seed, int64_t position);

}  // namespace lockstep
