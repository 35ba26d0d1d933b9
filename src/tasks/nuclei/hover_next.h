// HoVer-NeXt (Baumann et al., 2024): a U-Net with two decoders, one for the instances and one for the classes.
#pragma once

#include "masks/unet.h"

namespace lockstep::nuclei {

struct HoverNextConfig : masks::UNetConfig {
  explicit HoverNextConfig(const Scope& scope) : UNetConfig(scope, "convnextv2_tiny", /*default_drop_path=*/0.25) {}

  std::string name = required<std::string>("name", one_of({"hover_next"}), "The segmenter.");
};

/// The output's channels: two of the vector to the nucleus's centre, three of background, interior and border, and
/// then the classes, after background.
inline constexpr int64_t kVectorChannels = 2, kInstanceChannels = 5;

/// How many channels each decoder gives.
inline std::vector<int64_t> decoder_outputs(int64_t classes) { return {kInstanceChannels, 1 + classes}; }

}  // namespace lockstep::nuclei
