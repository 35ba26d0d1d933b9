#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/tensor_map.h"

namespace lockstep {

/// Whether the name ends like an image's. The format itself is told from the contents.
bool has_image_extension(const std::string& name);

/// Decodes JPEG, PNG, TIFF, WebP, BMP or GIF to upright bytes [height, width, 1 or 3]. Alpha is dropped, 16-bit values
/// run up to `white_level`, and floats up to 1. A damaged file is an InputError that gives the cause.
Tensor decode_image(std::string_view bytes, int64_t white_level = UINT16_MAX);

struct Region {
  int64_t top, left, height, width;
};

struct ImagePart {
  Tensor pixels;  ///< The rows of the region, and at least its columns.
  int64_t left;   ///< Where those start.
};

/// A region of a JPEG that has been made 1, 2, 4 or 8 times smaller. Empty for another format, and for a JPEG that is
/// turned or CMYK.
std::optional<ImagePart> decode_jpeg_part(std::string_view bytes, const Region& region, int64_t shrink);

/// Like `decode_image`, as floats and with the values as they are stored.
Tensor decode_values(std::string_view bytes);

struct TiffFacts {
  bool has_more_pages = false;
  std::optional<double> microns_per_pixel;
};

/// The defaults, for any other kind of file.
TiffFacts tiff_facts(std::string_view bytes);

/// From a TIFF's tags, as plain ones, OME and ImageJ write them. Empty unless it is the size of a scanner's pixel.
std::optional<double> microns_in_tags(double pixels_a_unit, bool in_centimetres, const std::string& description);

/// Decodes a PNG or TIFF whose values are labels, to doubles [height, width, channels]. Nothing is scaled.
Tensor decode_labels(std::string_view bytes);

}  // namespace lockstep
