// Big Transfer (Kolesnikov et al., 2020): a pre-activation ResNet with group norm and standardised weights.
#pragma once

#include <array>

#include "models/backbone.h"

namespace lockstep {

/// Returns the registry's row for a network of 50, 101 or 152 layers that is `factor` times as wide as a ResNet.
Kind<BackboneConfig> bit(int layers, int64_t factor);

}  // namespace lockstep
