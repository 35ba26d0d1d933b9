// A view is all that was drawn at random for one sample: where it is cut, how it is bent, and how its colours change.
// It holds only numbers. Each kind of data reads the parts that its steps fill in.
#pragma once

#include <array>
#include <vector>

#include "kernels/crop_geometry.h"
#include "kernels/retouch_program.h"

namespace lockstep {

/// How each image of a batch is mixed with the one before it.
struct Mix {
  double own_pixel = 1;                             ///< Its share of each pixel outside the box.
  double top = 0, bottom = 0, left = 0, right = 0;  ///< The box that is wholly the other image's.
  double own_target = 1;                            ///< How much its own label counts.
};

/// From a pixel's place to its source's, both as (x, y) in -1..1. These are the first two rows of a 3 x 3 matrix.
using AffineMatrix = std::array<float, 6>;

/// How an image and its masks are bent together, and how the image is then recoloured. All members are floats, so that
/// a batch of them is a tensor.
struct Warp {
  AffineMatrix matrix{1, 0, 0, 0, 1, 0};
  AffineMatrix elastic{};         ///< What the elastic displacement is multiplied by: the steps before it, or 0.
  std::array<float, 7> stains{};  ///< Three scales, three shifts, and 1 to apply them.

  /// Changes of brightness, contrast or saturation. Three slots come before the change of hue, and three after it.
  std::array<std::array<float, 3>, 6> blends{{{1}, {1}, {1}, {1}, {1}, {1}}};
  float hue = 0, noise = 0, blur = 1e-3F;

  std::array<float, 2> noise_starts{};  ///< Places in the table of noise: for the displacement, and for the colours.
  std::array<float, 2> window{};        ///< Where a crop lies, as shares of the room that it has.
};

/// How a patch of a borehole log is moved and changed.
struct LogPatch {
  double shift = 0;  ///< Downwards, as a share of the stride between patches.
  double turn = 0;   ///< Clockwise, as a share of the circle. It comes after the mirror.
  bool mirrored = false;
  double gain = 1, offset = 0, blur = 0, noise = 0;
  uint64_t noise_key = 0;
};

struct View {
  // Whole images, with or without boxes. The boxes follow the crop.
  Crop crop{};
  Canvas canvas{};               ///< The size that the crop is resized to, where all images get the same.
  double short_side = 0;         ///< The short side that it is resized to, where each image keeps its shape.
  std::vector<Retouch> program;  ///< What is then done to its pixels.
  Mix mix;                       ///< This is drawn once for a micro-batch.

  // Tiles with masks.
  Warp warp;

  // Borehole logs.
  LogPatch log;
};

}  // namespace lockstep
