// ConvNeXt (Liu et al., 2022) under torchvision's weight names, and ConvNeXt V2 (Woo et al., 2023) under timm's.
#pragma once

#include "models/backbone.h"

namespace lockstep {

struct ConvNeXtLayout {
  bool v2;
  int64_t width;              ///< The channels of the first stage. Each later stage doubles them.
  std::array<int, 4> depths;  ///< The number of blocks in each stage.
  double last_drop = 0;       ///< The rate of stochastic depth, which rises evenly from 0 to this in the last block.
};

/// Returns the registry's row for one size.
Kind<BackboneConfig> convnext(std::string name, const std::string& default_weights, const ConvNeXtLayout& layout);

}  // namespace lockstep
