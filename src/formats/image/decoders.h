// One decoder a format, each a thin wrapper of that format's library.
#pragma once

#include <string_view>

#include "core/tensor_map.h"

namespace lockstep {

struct StoredImage {
  Tensor pixels;  ///< [height, width, channels] as stored: grey or RGB, perhaps with alpha; uint8, uint16 or float.
  int orientation = 1;  ///< EXIF's: 1 to 8.
  std::string surplus;  ///< What it has beyond one grey or RGB picture, in words.
};

/// Uninitialised pixels, or an InputError if there would be too many.
Tensor allocate_pixels(int64_t height, int64_t width, int64_t channels, at::ScalarType type = at::kByte);

StoredImage decode_jpeg(std::string_view bytes);
/// With `indices`, a palette image gives its indices, and one of few bits its values.
StoredImage decode_png(std::string_view bytes, bool indices = false);
StoredImage decode_tiff(std::string_view bytes, bool indices = false);

}  // namespace lockstep
