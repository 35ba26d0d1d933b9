// ResNet (He et al., 2016) in torchvision's form and under its weight names.
#pragma once

#include <array>
#include <string>

#include "models/backbone.h"

namespace lockstep {

enum class ResNetBlock : uint8_t { kBasic, kBottleneck };

/// Returns the registry's row for a ResNet with `depths` blocks in its four stages.
Kind<BackboneConfig> resnet(std::string name, const std::string& default_weights, ResNetBlock block,
                            std::array<int, 4> depths);

}  // namespace lockstep
