// Measures the values of images with more than 8 bits, and reduces them to bytes for a model that takes 8.
#pragma once

#include "core/tensor_map.h"

namespace lockstep {

inline constexpr int64_t kFullWhite = UINT16_MAX;

/// The values of one channel. `low` and `high` leave out a few hot or dead pixels at either end.
struct ValueRange {
  float least, low, high, most;
};

/// `channel` has any shape, and no NaN.
ValueRange measure_range(const Tensor& channel);

/// How much of the 16-bit range some images use. Every member is 0 for 8-bit images. Floats count as if 1 were 65,535.
struct Depth {
  int32_t peak = 0;       ///< The brightest value. It is 0 for floats, as is `top`.
  int32_t top = 0;        ///< The brightest value apart from a few hot pixels.
  int32_t span = 0;       ///< The most that one channel of one image varies by, without those pixels.
  int32_t full_span = 0;  ///< The same, with those pixels.

  /// Widens this to cover further images.
  void include(const Depth& other);
};

/// Measures one image [height, width, channels] of 16-bit values or of floats.
Depth measure_depth(const Tensor& pixels);

/// Scales pixels to 0..255. White is `white_level` for integers, and 1 for floats.
Tensor to_bytes(const Tensor& pixels, int64_t white_level);

}  // namespace lockstep
