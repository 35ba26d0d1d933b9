// Applies RandAugment and the other augmentations that change pixels. Each image has its own list of operations, called
// its program, and all programs run in one launch.
#pragma once

#include <set>
#include <span>

#include "kernels/backend.h"

namespace lockstep {

/// Copies the programs of `images` images into floats [images, length, kRetouchFields]. The programs must be equally
/// long, and lie end to end.
Tensor retouch_table(std::span<const Retouch> programs, int64_t images);

/// Runs the programs in `table` on bytes [N, H, W, 3], and returns the new images.
Tensor retouch_images(const Tensor& images, const Tensor& table, Backend backend);

/// The same programs on floats [N, H, W, channels] with black at 0 and white at 1. Nothing is rounded or cut off,
/// except by posterizing and equalising. Saturation and hue change only three channels. The programs may hold only
/// these `touches`, each of which is computed for every image at each step.
Tensor retouch_floats(const Tensor& images, const Tensor& table, const std::set<Touch>& touches);

/// The ATen twin of `retouch_images`. Its shapes are fixed, so it computes every operation for every image at each step
/// of a program.
Tensor plain_retouch_images(const Tensor& images, const Tensor& table);

}  // namespace lockstep
