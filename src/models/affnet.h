// AFFNet (Huang et al., 2023) under CVNets' weight names: inverted residual blocks, and filters in the frequency
// domain.
#pragma once

#include <array>

#include "models/backbone.h"

namespace lockstep {

struct AffOptions {
  bool swish = true;             ///< Whether the activation is swish (SiLU) and not ReLU.
  bool norm_each_pixel = false;  ///< Whether the norms around the filters span each pixel, and not each whole image.
  double threshold = 0.01;       ///< The threshold of the softshrink that is applied to the filters' masks.
  NormOptions batch_norm;
};

/// Adds an adaptive frequency filter, x + irfft2(mask * rfft2(x)). A small MLP makes the mask from that spectrum.
Layer frequency_filter(torch::nn::Module& owner, const std::string& path, int64_t channels, const AffOptions& options);

/// Adds `units` frequency filters in a row, and a convolution that fuses their result with their input.
Layer aff_block(torch::nn::Module& owner, int64_t channels, int units, const AffOptions& options);

struct AffNetLayout {
  int64_t expansion;              ///< The inverted residual blocks widen their input by this factor.
  std::array<int64_t, 5> widths;  ///< The output channels of the five layers.
};

/// Returns the registry's row for one size.
Kind<BackboneConfig> affnet(std::string name, const AffNetLayout& layout);

}  // namespace lockstep
