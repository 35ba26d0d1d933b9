// Describes where a crop lies in its source image and how it is filtered. The CUDA kernel and its CPU twin share this
// code.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/host_device.h"

namespace lockstep {

/// A crop along one axis. The `length` source pixels from `start` are resized to `resized` pixels. The output is a
/// window on those that begins at `shift`, and any part of it that lies beyond them is black.
struct CropAxis {
  int64_t start, length, resized, shift;
  int64_t mirrored;  ///< 1 reverses the output.
};

/// The size of the output images.
struct Canvas {
  int64_t height, width;
};

/// One output image. All members are int64, so that a batch of them is a tensor.
struct Crop {
  int64_t offset;           ///< Where the source image starts in the pixel buffer.
  int64_t width, channels;  ///< The shape of the source image.
  CropAxis y, x;
};

inline constexpr int64_t kCropFields = sizeof(Crop) / sizeof(int64_t);

/// The source pixels under one output pixel along one axis, and their weights. The filter is the triangle of
/// antialiased bilinear resizing.
struct Taps {
  int first = 0, count = 0;

  LOCKSTEP_HOST_DEVICE Taps(const CropAxis& axis, int output, int size) {
    const int64_t at = (axis.mirrored != 0 ? size - 1 - output : output) + axis.shift;
    if (at < 0 || at >= axis.resized) return;

    const float scale = static_cast<float>(axis.length) / static_cast<float>(axis.resized);
    const float centre = scale * (static_cast<float>(at) + 0.5F);
    radius_ = fmaxf(scale, 1);

    const float begin = fmaxf(floorf(centre - radius_ - 0.5F) + 1, 0);
    const float end = fminf(ceilf(centre + radius_ - 0.5F), static_cast<float>(axis.length));
    first = static_cast<int>(axis.start) + static_cast<int>(begin);
    count = static_cast<int>(end - begin);
    distance_ = begin + 0.5F - centre;

    float total = 0;
    for (int tap = 0; tap < count; ++tap) total += weight(tap);
    norm_ = 1 / total;
  }

  [[nodiscard]] LOCKSTEP_HOST_DEVICE float weight(int tap) const {
    return fmaxf(radius_ - fabsf(distance_ + static_cast<float>(tap)), 0) * norm_;
  }

 private:
  float radius_ = 1;
  float distance_ = 0;
  float norm_ = 1;
};

}  // namespace lockstep
