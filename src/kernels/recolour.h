// Colour augmentation of images [N, 3, H, W] with values from 0 to 1. Each image has its own parameters.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// Changes the amounts of haematoxylin, eosin and DAB (Tellez et al., 2018).
struct Stains {
  explicit Stains(at::Device device);

  /// `scales` and `shifts` are [N, 3]. With zeros, only pure black changes.
  Tensor operator()(const Tensor& images, const Tensor& scales, const Tensor& shifts) const;

  Tensor to_colours, to_stains;
};

/// Changes brightness, contrast or saturation, which are blends with black, with the image's mean grey and with each
/// pixel's grey. `numbers` is [N, 3]: the weights of the image, of the mean grey and of the pixel's grey.
Tensor blend_with_grey(const Tensor& images, const Tensor& numbers);

/// Rotates the hue. `turns` is [N], in fractions of the full circle.
Tensor turn_hue(const Tensor& images, const Tensor& turns);

/// The parameters of `recolour`, as columns of one table with one row per image. An undefined tensor skips its step.
struct Recolouring {
  Tensor stains;  ///< [N, 7]: three scales, three shifts, and 1 to apply them.
  Tensor blends;  ///< [N, 18]: six sets of numbers for `blend_with_grey`.
  Tensor hue;     ///< [N, 1], needed with `blends`. The hue is turned after the third blend.
};

/// Applies the stains and then the blends and the hue.
Tensor recolour(const Tensor& images, const Stains& stains, const Recolouring& numbers, Backend backend);

}  // namespace lockstep
