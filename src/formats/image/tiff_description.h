// Reads the text in which ImageJ, OME and tifffile say what the pages of a TIFF are, and how large its pixels are.
#pragma once

#include <string>
#include <vector>

#include "formats/image/stack.h"

namespace lockstep {

struct TiffLayout {
  std::vector<Stack::Axis> axes;
  std::vector<int64_t> page_of_plane;  ///< Empty if the pages are in the order of `axes`.
  std::vector<std::string> channel_names;

  // If the pages are not planes of the image, these describe the array that they make up together.
  std::vector<int64_t> array_shape;
  std::string array_axes;
};

/// How `pages` pages, with `samples` values in each pixel, make up a stack.
TiffLayout describe_tiff(const std::string& description, int64_t pages, int64_t samples, const PlaneChoice& choice);

/// How many planes the description claims for a file that may keep them all behind its first page; or else 1.
int64_t hidden_pages(const std::string& description);

/// The side of the square that has the area of a pixel with these two sides.
inline double mean_side(double across, double down) { return across == down ? across : std::sqrt(across * down); }

}  // namespace lockstep
