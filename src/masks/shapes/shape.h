// Shapes that were drawn on an image, and the pixels that they cover.
#pragma once

#include <string>

#include "masks/label_map.h"

namespace lockstep::masks {

/// (x, y) in pixels. The first pixel reaches from (0, 0) to (1, 1).
using Point = std::array<double, 2>;

/// Its last corner is joined to its first.
using Ring = std::vector<Point>;

/// An outer ring, and then those of its holes.
using Polygon = std::vector<Ring>;

/// Where a map lies in the coordinates of some shapes.
struct Frame {
  double top = 0, left = 0;
  double shrink = 1;  ///< How many of the shapes' pixels one pixel of the map spans.
};

struct Box {
  double top, left, bottom, right;

  [[nodiscard]] double area() const { return (bottom - top) * (right - left); }
};

struct Shape {
  std::string name;  ///< Of its class; empty if it has none.
  std::vector<Polygon> polygons;

  /// In place of polygons, as in COCO: the lengths of runs of pixels outside and inside, down each column of the image.
  std::vector<int64_t> runs;

  /// The box around its polygons, of which there must be one.
  [[nodiscard]] Box box() const;
  [[nodiscard]] double area() const;
  [[nodiscard]] bool holds(const Point& point) const;
};

/// Refuses a coordinate that no image can have.
Point checked_point(double x, double y);

bool is_inside(const Point& point, const Ring& ring);

/// Sets the pixels whose centres lie in the shape. Runs need a map of their whole image.
void fill(const Shape& shape, const Frame& frame, int32_t value, LabelMap& map);

/// All that was drawn on one image.
struct Drawing {
  std::vector<Shape> objects;
  std::vector<Shape> regions;  ///< If there are any, only what lies within them has been labelled.
  std::vector<Shape> ignored;  ///< What lies within these has not.

  /// The width and the height of the image that it was drawn on, if the file says.
  std::array<int64_t, 2> image_size{};

  /// Puts large objects first, so that one which lies within another is painted over it.
  void sort_objects();
};

/// The value of a pixel that has not been labelled.
inline constexpr int32_t kUnlabelled = -1;

/// Paints the objects, numbered from 1, on a map of this size. With a `region`, all outside it is `kUnlabelled`.
LabelMap paint(const Drawing& drawing, const Shape* region, const Frame& frame, int64_t height, int64_t width);

}  // namespace lockstep::masks
