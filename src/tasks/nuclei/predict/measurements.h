// Measures the shape and the intensity of a nucleus, by the definitions of scikit-image's `regionprops`.
#pragma once

#include "tasks/nuclei/labelling.h"

namespace lockstep::nuclei {

/// Lengths and areas are in pixels of the map.
struct Measurements {
  int64_t area = 0;
  double x = 0, y = 0;  ///< The centroid. The first pixel's centre is at 0.5.
  double perimeter = 0;
  double eccentricity = 0;    ///< Of the ellipse with the same second moments: 0 for a circle, and 1 for a line.
  double solidity = 0;        ///< Its share of the pixels of its convex hull.
  std::vector<double> means;  ///< For each channel.
};

/// Measures the pixels of `map` that are not 0, of which there must be some. `image` is [H, W, C], of the same size.
Measurements measure(const LabelMap& map, const Tensor& image);

}  // namespace lockstep::nuclei
