// The decoder of each image format. Most are thin wrappers of that format's library. Other layers use image.h.
#pragma once

#include <string_view>

#include "core/tensor_map.h"

namespace lockstep {

struct StoredImage {
  Tensor pixels;  ///< [height, width, channels] as stored: grey or RGB, perhaps with alpha; uint8, uint16 or float.
  int orientation = 1;  ///< EXIF's: 1 to 8.
  std::string surplus;  ///< What the file has beyond one grey or RGB picture, in words; often empty.
};

/// Uninitialised pixels, or an InputError if there would be too many.
Tensor allocate_pixels(int64_t height, int64_t width, int64_t channels, at::ScalarType type = at::kByte);

StoredImage decode_jpeg(std::string_view bytes);

/// With `indices`, a palette image gives its indices, and one of fewer than 8 bits gives its unscaled values.
StoredImage decode_png(std::string_view bytes, bool indices = false);
StoredImage decode_tiff(std::string_view bytes, bool indices = false);

StoredImage decode_webp(std::string_view bytes);
StoredImage decode_bmp_or_gif(std::string_view bytes);

/// Decodes a binary PGM or PPM.
StoredImage decode_netpbm(std::string_view bytes);

/// These tell a format from the first bytes of a file.
inline bool starts_like_jpeg(std::string_view bytes) { return bytes.starts_with("\xff\xd8"); }
inline bool starts_like_png(std::string_view bytes) { return bytes.starts_with("\x89PNG"); }
inline bool starts_like_tiff(std::string_view bytes) { return bytes.starts_with("II") || bytes.starts_with("MM"); }

}  // namespace lockstep
