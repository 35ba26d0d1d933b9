// AFFNet (Huang et al., 2023) under CVNets' weight names: inverted residual blocks, and filters in the frequency
// domain.
#pragma once

#include <array>

#include "models/backbone.h"

namespace lockstep {

struct AffOptions {
  bool swish = true;             ///< Or ReLU.
  bool norm_each_pixel = false;  ///< Or each image as a whole.
  double threshold = 0.01;
  NormOptions batch_norm;
};

/// x + the image whose spectrum is that of x times a mask, which a small network makes from that spectrum.
Layer frequency_filter(torch::nn::Module& owner, const std::string& path, int64_t channels, const AffOptions& options);

/// `units` filters in a row, whose result is fused with their input.
Layer aff_block(torch::nn::Module& owner, int64_t channels, int units, const AffOptions& options);

struct AffNetLayout {
  int64_t expansion;
  std::array<int64_t, 5> widths;
};

Kind<BackboneConfig> affnet(std::string name, const AffNetLayout& layout);

}  // namespace lockstep
