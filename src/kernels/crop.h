// Gather, crop, resize, pad and flip in one pass over images of any sizes.
#pragma once

#include <span>

#include "core/tensor_map.h"
#include "kernels/crop_geometry.h"

namespace lockstep {

/// `crops` as an int64 tensor [count, kCropFields].
Tensor crop_table(std::span<const Crop> crops);

/// Whether `crop_images` runs on `device` in this build.
bool can_crop_on(at::Device device);

/// Bytes [count, height, width, 3] cut from the flat byte buffer `pixels` as `table` says. Grey is copied to 3
/// channels.
Tensor crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas);

/// The CUDA kernel that `crop_images` uses on a GPU.
Tensor fused_crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas);

/// Its CPU twin, for one image.
void crop_image(const uint8_t* pixels, const Crop& crop, Canvas canvas, uint8_t* out);

}  // namespace lockstep
