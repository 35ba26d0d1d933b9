// The decoder of each image format. Most are thin wrappers of that format's library. Other layers use image.h.
#pragma once

#include <string_view>

#include "formats/image/image.h"

namespace lockstep {

/// A file that holds one picture.
struct StoredImage {
  Tensor pixels;        ///< [height, width, channels] as stored: grey or RGB, perhaps with alpha; uint8 or uint16.
  int orientation = 1;  ///< EXIF's: 1 to 8.
};

/// A file that may hold many planes, or say more about them.
struct StoredStack {
  /// What the file says of the last channel, if there are two or four.
  enum class LastChannel : uint8_t { kData, kMayBePadding, kMayBeAlpha, kAlpha };

  Stack stack;
  LastChannel last_channel = LastChannel::kData;
  int orientation = 1;
  std::optional<double> microns_per_pixel;
  std::string patient;
};

/// Refuses an image that would be too large.
void require_image_size(int64_t height, int64_t width, int64_t channels);

/// Uninitialised pixels, or an InputError if there would be too many.
Tensor allocate_pixels(int64_t height, int64_t width, int64_t channels, at::ScalarType type = at::kByte);

StoredImage decode_jpeg(std::string_view bytes);

/// With `indices`, a palette image gives its indices, and one of fewer than 8 bits gives its unscaled values.
StoredImage decode_png(std::string_view bytes, bool indices = false);

/// The first page of a TIFF, likewise, in whatever type it has.
StoredImage decode_tiff_labels(std::string_view bytes, bool legacy);

StoredImage decode_webp(std::string_view bytes);
StoredImage decode_bmp_or_gif(std::string_view bytes);

/// Decodes a binary PGM or PPM.
StoredImage decode_netpbm(std::string_view bytes);

/// `bytes` must outlive the result of these two.
StoredStack open_tiff(std::string_view bytes, const ImageReading& reading);
StoredStack open_dicom(std::string_view bytes, DicomWindow window);

/// These tell a format from the first bytes of a file.
inline bool starts_like_jpeg(std::string_view bytes) { return bytes.starts_with("\xff\xd8"); }
inline bool starts_like_png(std::string_view bytes) { return bytes.starts_with("\x89PNG"); }
inline bool starts_like_tiff(std::string_view bytes) { return bytes.starts_with("II") || bytes.starts_with("MM"); }

}  // namespace lockstep
