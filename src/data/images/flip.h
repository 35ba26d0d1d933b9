#pragma once

#include "core/config/section.h"
#include "core/random.h"
#include "kernels/crop_geometry.h"

namespace lockstep {

/// The options and the draws of every task's `flip` step.
struct Mirroring : Section {
  using Section::Section;

  double horizontal = option("horizontal", 0.5, within(0, 1), "Chance of mirroring left and right.");
  double vertical = option("vertical", 0.0, within(0, 1), "Chance of mirroring top and bottom.");

  void apply(CropAxis& y, CropAxis& x, Random& random) const {
    if (random.uniform() < horizontal) x.mirrored ^= 1;
    if (random.uniform() < vertical) y.mirrored ^= 1;
  }
};

}  // namespace lockstep
