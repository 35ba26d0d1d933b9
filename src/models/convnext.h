// ConvNeXt (Liu et al., 2022) under torchvision's weight names, and ConvNeXt V2 (Woo et al., 2023) under timm's.
#pragma once

#include "models/backbone.h"

namespace lockstep {

struct ConvNeXtLayout {
  bool v2;
  int64_t width;
  std::array<int, 4> depths;
  double last_drop = 0;  ///< The chance of dropping a block's branch rises evenly from 0 to this.
};

/// The registry's row for one size.
Kind<BackboneConfig> convnext(std::string name, const std::string& usual_weights, const ConvNeXtLayout& layout);

}  // namespace lockstep
