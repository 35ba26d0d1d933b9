// Runs each image's own list of pixel operations, all in one launch.
#pragma once

#include <span>

#include "kernels/backend.h"

namespace lockstep {

/// The programs of `images` images, end to end and equally long, as floats [images, length, kRetouchFields].
Tensor retouch_table(std::span<const Retouch> programs, int64_t images);

/// Bytes [N, H, W, 3], after the programs in `table`.
Tensor retouch_images(const Tensor& images, const Tensor& table, Backend backend);

/// The twin, in ATen. With fixed shapes, it has to work out every operation for every image at each place of a program.
Tensor plain_retouch_images(const Tensor& images, const Tensor& table);

}  // namespace lockstep
