// Changes of colour to images [N, 3, H, W] in 0..1. Each image has its own numbers.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// Changes the amounts of haematoxylin, eosin and DAB (Tellez et al., 2018).
struct Stains {
  explicit Stains(at::Device device);

  /// `scales` and `shifts` are [N, 3]; zeros change nothing but black.
  Tensor operator()(const Tensor& images, const Tensor& scales, const Tensor& shifts) const;

  Tensor to_colours, to_stains;
};

/// Brightness, contrast and saturation are all a blend: with black, with the mean grey or with each pixel's grey.
/// `numbers` is [N, 3]: the share of the image, of the mean grey and of the pixel's grey.
Tensor blend_with_grey(const Tensor& images, const Tensor& numbers);

/// `turns` is [N], in shares of the circle.
Tensor turn_hue(const Tensor& images, const Tensor& turns);

/// Columns of one table, with a row for each image. What is undefined is left out.
struct Recolouring {
  Tensor stains;  ///< [N, 7]: three scales, three shifts, and 1 to apply them.
  Tensor blends;  ///< [N, 18]: six sets of numbers for `blend_with_grey`.
  Tensor hue;     ///< [N, 1], with `blends`. It is turned after the third of them.
};

/// All of those, in that order.
Tensor recolour(const Tensor& images, const Stains& stains, const Recolouring& numbers, Backend backend);

}  // namespace lockstep
