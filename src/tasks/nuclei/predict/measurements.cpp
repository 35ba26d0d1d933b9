#include "tasks/nuclei/predict/measurements.h"

#include <cmath>
#include <numbers>

namespace lockstep::nuclei {
namespace {

/// The length of the line through the centres of the border pixels (Benkrid and Crookes, 2000). Each of them adds a
/// length that depends on how many others lie beside it, and how many across its corners.
double perimeter_of(const LabelMap& map, const Region& pixels) {
  const auto is_border = [&](int32_t y, int32_t x) { return map.at(y, x) != 0 && map.is_contour(y, x) ? 1 : 0; };

  double length = 0;
  for (const int32_t pixel : pixels) {
    const int32_t y = pixel / map.width;
    const int32_t x = pixel % map.width;
    if (is_border(y, x) == 0) continue;

    const int sides = is_border(y - 1, x) + is_border(y + 1, x) + is_border(y, x - 1) + is_border(y, x + 1);
    const int corners =
        is_border(y - 1, x - 1) + is_border(y - 1, x + 1) + is_border(y + 1, x - 1) + is_border(y + 1, x + 1);
    if ((sides == 2 || sides == 3) && corners <= 2) {
      length += 1;
    } else if ((sides == 0 && corners == 2) || (sides == 1 && corners == 3)) {
      length += std::numbers::sqrt2;
    } else if (sides == 1 && (corners == 1 || corners == 2)) {
      length += (1 + std::numbers::sqrt2) / 2;
    }
  }
  return length;
}

double eccentricity_of(const Region& pixels, const Bounds& bounds, int32_t width) {
  double down = 0, across = 0, both = 0;
  for (const int32_t pixel : pixels) {
    const auto [row, column] = std::div(pixel, width);
    const double y = row - bounds.row;
    const double x = column - bounds.column;
    down += y * y;
    across += x * x;
    both += x * y;
  }

  // The eigenvalues of the moments are their mean, plus or minus this.
  const double half_gap = std::hypot((down - across) / 2, both);
  const double greater = (down + across) / 2 + half_gap;
  return greater == 0 ? 0 : std::sqrt(2 * half_gap / greater);
}

using HalfPixels = std::array<int64_t, 2>;  // (y, x), doubled so that the midpoints of sides are whole numbers.

/// Positive if the way from `a` through `b` to `c` turns one way, and negative for the other.
int64_t turn_of(const HalfPixels& a, const HalfPixels& b, const HalfPixels& c) {
  return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
}

/// The corners of the convex hull, by Andrew's monotone chain. The last repeats the first.
std::vector<HalfPixels> convex_hull(std::vector<HalfPixels> points) {
  std::ranges::sort(points);
  std::vector<HalfPixels> hull{points[0]};
  for (int side = 0; side < 2; ++side) {
    const size_t fixed = hull.size();
    for (const HalfPixels& point : std::span(points).subspan(1)) {
      while (hull.size() > fixed && turn_of(hull[hull.size() - 2], hull.back(), point) <= 0) hull.pop_back();
      hull.push_back(point);
    }
    std::ranges::reverse(points);
  }
  return hull;
}

/// How many pixels have their centre in or on the hull of the midpoints of the pixels' sides.
int64_t convex_area(const LabelMap& map, const Region& pixels) {
  std::vector<HalfPixels> midpoints;
  for (const int32_t pixel : pixels) {
    const auto [row, column] = std::div(pixel, map.width);
    if (!map.is_contour(row, column)) continue;
    const int64_t y = int64_t{2} * row;
    const int64_t x = int64_t{2} * column;
    midpoints.insert(midpoints.end(), {{y - 1, x}, {y + 1, x}, {y, x - 1}, {y, x + 1}});
  }
  const std::vector<HalfPixels> hull = convex_hull(std::move(midpoints));

  int64_t area = 0;
  for (int32_t pixel = 0; pixel < map.size(); ++pixel) {
    const HalfPixels centre{int64_t{2} * (pixel / map.width), int64_t{2} * (pixel % map.width)};
    const auto shuts_out = [&](const HalfPixels& a, const HalfPixels& b) { return turn_of(a, b, centre) < 0; };
    if (map[pixel] != 0 || std::ranges::adjacent_find(hull, shuts_out) == hull.end()) ++area;
  }
  return area;
}

std::vector<double> mean_of_channels(const Tensor& image, const Region& pixels) {
  const Tensor values = image.to(at::kDouble).contiguous();
  const int64_t channels = values.size(2);

  std::vector<double> means(channels);
  for (const int32_t pixel : pixels) {
    for (int64_t c = 0; c < channels; ++c) means[c] += values.const_data_ptr<double>()[pixel * channels + c];
  }
  for (double& mean : means) mean /= static_cast<double>(pixels.size());
  return means;
}

}  // namespace

Measurements measure(const LabelMap& map, const Tensor& image) {
  const Region pixels = regions_of(map).at(0);
  const Bounds bounds(pixels, map.width);
  return {.area = std::ssize(pixels),
          .x = bounds.column + 0.5,
          .y = bounds.row + 0.5,
          .perimeter = perimeter_of(map, pixels),
          .eccentricity = eccentricity_of(pixels, bounds, map.width),
          .solidity = static_cast<double>(pixels.size()) / static_cast<double>(convex_area(map, pixels)),
          .means = mean_of_channels(image, pixels)};
}

}  // namespace lockstep::nuclei
