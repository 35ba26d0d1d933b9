// What must be known of each image to choose how a set is scaled.
#pragma once

#include "formats/image/image.h"

namespace lockstep {

/// It can be stored as plain bytes.
struct ImageTraits {
  enum class Type : uint8_t { kBytes, kIntegers, kFloats };

  int64_t channels = 0;  ///< 0 for an image that could not be read.
  Type type = Type::kBytes;
  bool holds_bytes = true;  ///< It has 8 bits, or is an array of whole numbers from 0 to 255.
  float span = 0;           ///< The most that one channel varies by, apart from hot pixels. It is 0 for bytes.
  Depth depth;
  uint64_t names = 0;  ///< A hash of the names of its channels; 0 if it has none.

  [[nodiscard]] bool is_deep() const { return type != Type::kBytes; }
};

/// Refuses an image with values that are not finite.
ImageTraits traits_of(const RawImage& image);

/// The channels that a model takes for an image with so many. A grey one is given to it as three.
inline int64_t model_channels(int64_t channels) { return channels == 1 ? 3 : channels; }

}  // namespace lockstep
