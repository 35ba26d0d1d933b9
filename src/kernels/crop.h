// Gather, crop, resize, pad, flip and normalise in one pass over images of any sizes.
#pragma once

#include <span>

#include "core/tensor_map.h"
#include "kernels/crop_geometry.h"

namespace lockstep {

struct Normaliser {
  /// Bytes [N, H, W, 3] to floats [N, 3, H, W].
  Tensor operator()(const Tensor& bytes) const { return at::addcmul(shift, bytes, scale).permute({0, 3, 1, 2}); }

  Tensor scale, shift;  ///< Floats [3].
};

/// `crops` as an int64 tensor [count, kCropFields].
Tensor crop_table(std::span<const Crop> crops);

/// Whether `crop_images` runs on `device`. If not, the loader's threads crop the images.
bool can_crop_on(at::Device device);

/// Bytes [count, height, width, 3] cut from the flat byte buffer `pixels` as `table` says. Grey is copied to 3
/// channels. With `normalise`, what that makes of them.
Tensor crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas, const Normaliser* normalise = nullptr);

/// The CUDA kernel that `crop_images` uses on a GPU.
Tensor fused_crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas,
                         const Normaliser* normalise = nullptr);

/// Its twin, which runs on the host.
Tensor plain_crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas,
                         const Normaliser* normalise = nullptr);

/// The same for one image.
void crop_image(const uint8_t* pixels, const Crop& crop, Canvas canvas, uint8_t* out);

}  // namespace lockstep
