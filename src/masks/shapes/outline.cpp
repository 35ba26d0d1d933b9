#include "masks/shapes/outline.h"

#include <unordered_set>

namespace lockstep::masks {
namespace {

bool are_collinear(const Point& a, const Point& b, const Point& c) {
  return (b[0] - a[0]) * (c[1] - b[1]) == (b[1] - a[1]) * (c[0] - b[0]);
}

/// Traces the ring that runs along the top of the pixel `first`. Each pixel whose top it passes joins `passed`.
Ring trace_ring(const LabelMap& map, int32_t first, std::unordered_set<int32_t>& passed) {
  // The four headings in clockwise order, as steps of (row, column).
  constexpr std::array<std::array<int32_t, 2>, 4> kSteps{{{0, 1}, {1, 0}, {0, -1}, {-1, 0}}};
  const int32_t value = map[first];

  // The walk keeps the outside on its left, and ends when it is back where it started.
  int32_t y = first / map.width;
  int32_t x = first % map.width;
  size_t heading = 0;
  Ring corners;
  while (heading != 0 || passed.insert(y * map.width + x).second) {
    const size_t to_the_left = (heading + 3) % 4;
    const auto [ahead_y, ahead_x] = kSteps.at(heading);
    const auto [out_y, out_x] = kSteps.at(to_the_left);

    const Point point{x + 0.5 + out_x / 2.0, y + 0.5 + out_y / 2.0};
    if (corners.size() > 1 && are_collinear(corners[corners.size() - 2], corners.back(), point)) corners.pop_back();
    corners.push_back(point);

    // Turn left if the part goes on there, or else go straight, or else turn right.
    if (map.at(y + ahead_y + out_y, x + ahead_x + out_x) == value) {
      y += ahead_y + out_y;
      x += ahead_x + out_x;
      heading = to_the_left;
    } else if (map.at(y + ahead_y, x + ahead_x) == value) {
      y += ahead_y;
      x += ahead_x;
    } else {
      heading = (heading + 1) % 4;
    }
  }
  return corners;
}

}  // namespace

Polygon trace(const LabelMap& map, const Region& part, const Frame& frame) {
  // Every ring runs along the top of some pixel. The first pixel is in the highest row, so its ring is the outer one.
  Polygon polygon;
  std::unordered_set<int32_t> passed;
  for (const int32_t pixel : part) {
    const bool has_free_top = map.at(pixel / map.width - 1, pixel % map.width) != map[pixel];
    if (has_free_top && !passed.contains(pixel)) polygon.push_back(trace_ring(map, pixel, passed));
  }

  for (Ring& ring : polygon) {
    for (Point& point : ring) point = {frame.left + point[0] * frame.shrink, frame.top + point[1] * frame.shrink};
  }
  return polygon;
}

}  // namespace lockstep::masks
