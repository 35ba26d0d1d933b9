// Runs each image's own list of pixel operations, all in one launch.
#pragma once

#include <span>

#include "core/tensor_map.h"
#include "kernels/retouch_program.h"

namespace lockstep {

/// The programs of `images` images, end to end and equally long, as floats [images, length, kRetouchFields].
Tensor retouch_table(std::span<const Retouch> programs, int64_t images);

/// Bytes [N, H, W, 3], after the programs in `table`.
Tensor retouch_images(const Tensor& images, const Tensor& table);

/// The CUDA kernel that `retouch_images` uses on a GPU.
Tensor fused_retouch_images(const Tensor& images, const Tensor& table);

}  // namespace lockstep
