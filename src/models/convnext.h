// ConvNeXt (Liu et al., 2022) in torchvision's form and under its weight names.
#pragma once

#include "models/backbone.h"

namespace lockstep {

std::shared_ptr<Backbone> convnext_tiny(const BackbonePlan& plan);
std::shared_ptr<Backbone> convnext_small(const BackbonePlan& plan);

}  // namespace lockstep
