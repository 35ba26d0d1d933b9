// An array that holds a whole set of images, along its first axis.
#pragma once

#include "data/images/intensity.h"
#include "formats/arrays.h"

namespace lockstep {

struct ImageArray {
  Tensor pixels;  ///< [count, height, width, channels].
  Depth depth;    ///< The range of the values, if they were reduced from 16 bits to bytes.
  std::vector<std::optional<uint64_t>> identities;  ///< For each image, as `identify_planes` gives it.
};

/// Arranges the images, and picks their planes. They become bytes if the model takes 8 bits, or if nothing is lost by
/// that. See `DataRequest` for `legacy`.
ImageArray as_images(const Array& array, const IntensityConfig& intensity, bool legacy);

}  // namespace lockstep
