#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/tensor_map.h"

namespace lockstep {

/// Whether the name ends like an image's. The format itself is told from the contents.
bool has_image_extension(const std::string& name);

/// Decodes JPEG, PNG, TIFF, WebP, BMP or GIF to upright bytes [height, width, 1 or 3]. Alpha is dropped, 16-bit values
/// are divided by 257, and floats are multiplied by 255. A damaged file is an InputError that gives the cause.
Tensor decode_image(std::string_view bytes);

/// The same as floats, with the values as they are stored.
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
