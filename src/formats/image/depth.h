// How values of more than 8 bits become the bytes that the models see.
#pragma once

#include "core/tensor_map.h"

namespace lockstep {

inline constexpr int64_t kFullWhite = UINT16_MAX;

/// How much of the 16-bit range some images use. All is 0 for 8-bit images. Floats count as if 1 were 65,535.
struct Depth {
  int32_t peak = 0;       ///< The brightest value.
  int32_t top = 0;        ///< The same without a few hot pixels. It is not taken of floats.
  int32_t span = 0;       ///< The most that one channel of one image varies by, without those pixels.
  int32_t full_span = 0;  ///< The same with them.

  void include(const Depth& other);
};

/// Of one image [height, width, channels], of 16-bit values or of floats.
Depth measure_depth(const Tensor& pixels);

/// Whole numbers run up to `white_level`, and floats up to 1.
Tensor to_bytes(const Tensor& pixels, int64_t white_level);

}  // namespace lockstep
