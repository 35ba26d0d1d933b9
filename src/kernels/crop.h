// Gathers, crops, resizes, pads, flips and normalises a batch of images of any sizes in one pass.
#pragma once

#include <span>

#include "core/tensor_map.h"
#include "kernels/crop_geometry.h"

namespace lockstep {

/// Scales and shifts each channel.
struct Normaliser {
  /// Turns bytes or floats [N, H, W, channels] into floats [N, channels, H, W].
  Tensor operator()(const Tensor& pixels) const { return at::addcmul(shift, pixels, scale).permute({0, 3, 1, 2}); }

  Tensor scale, shift;  ///< Floats [channels].
};

/// Copies `crops` into an int64 tensor [count, kCropFields].
Tensor crop_table(std::span<const Crop> crops);

/// Whether `crop_images` runs on `device`. If not, the loader's threads crop the images.
bool can_crop_on(at::Device device);

/// Cuts images from the flat buffer `pixels` as `table` says, and returns [count, height, width, channels]. The buffer
/// holds bytes, for three channels, or floats, for any number. A grey image is copied to all channels. With
/// `normalise`, it returns the normalised floats instead.
Tensor crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas, const Normaliser* normalise = nullptr,
                   int64_t channels = 3);

/// The CUDA kernel that `crop_images` uses on a GPU.
Tensor fused_crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas,
                         const Normaliser* normalise = nullptr, int64_t channels = 3);

/// The twin of that kernel, which runs on the host.
Tensor plain_crop_images(const Tensor& pixels, const Tensor& table, Canvas canvas,
                         const Normaliser* normalise = nullptr, int64_t channels = 3);

/// Crops one image on the host, into a `row` of `batch` [count, height, width, channels].
void crop_image(const Tensor& pixels, const Crop& crop, const Tensor& batch, int64_t row);

}  // namespace lockstep
