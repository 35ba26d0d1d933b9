// Gathers, crops, resizes, pads, flips and normalises a batch of images of any sizes in one pass.
#pragma once

#include <span>

#include "core/tensor_map.h"
#include "kernels/crop_geometry.h"

namespace lockstep {

/// Scales and shifts each colour channel.
struct Normaliser {
  /// Turns bytes [N, H, W, 3] into floats [N, 3, H, W].
  Tensor operator()(const Tensor& bytes) const { return at::addcmul(shift, bytes, scale).permute({0, 3, 1, 2}); }

  Tensor scale, shift;  ///< Floats [3].
};

/// Copies `crops` into an int64 tensor [count, kCropFields].
Tensor crop_table(std::span<const Crop> crops);

/// Whether `crop_images` runs on `device`. If not, the loader's threads crop the images.
bool can_crop_on(at::Device device);

/// Cuts images from the flat byte buffer `pixels` as `table` says, and returns bytes [count, height, width, 3]. A grey
/// image is copied to all three channels. With `normalise`, it returns the normalised floats instead.
Tensor crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas, const Normaliser* normalise = nullptr);

/// The CUDA kernel that `crop_images` uses on a GPU.
Tensor fused_crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas,
                         const Normaliser* normalise = nullptr);

/// The twin of that kernel, which runs on the host.
Tensor plain_crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas,
                         const Normaliser* normalise = nullptr);

/// Crops one image on the host, and writes [height, width, 3] bytes to `out`.
void crop_image(const uint8_t* pixels, const Crop& crop, Canvas canvas, uint8_t* out);

}  // namespace lockstep
