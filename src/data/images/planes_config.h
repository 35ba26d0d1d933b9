// The keys under `data` that say which planes of a file make up an image: its channels, slices and frames.
#pragma once

#include "core/config/section.h"
#include "formats/image/stack.h"

namespace lockstep {

struct PlanesConfig : Section {
  explicit PlanesConfig(const Scope& scope);

  [[nodiscard]] PlaneChoice choice() const;

  std::vector<std::string> channels = option<std::vector<std::string>>(
      "channels", {}, channel_rule(),
      "The channels to use, by their names in an OME-TIFF or their numbers; [] for all.");
  std::optional<std::string> slices = optional<std::string>(
      "slices", projection_rule(), "What is made of a z-stack: a projection, one slice, or a channel for each slice.");
  std::optional<std::string> frames = optional<std::string>("frames", projection_rule(), "The same for a time series.");
  std::optional<std::string> axes = optional<std::string>(
      "axes", axes_rule(), "The order of the axes in .npy files and in TIFFs that do not name them.");

 private:
  static Rule channel_rule();
  static Rule projection_rule();
  static Rule axes_rule();
};

}  // namespace lockstep
