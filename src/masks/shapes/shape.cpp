#include "masks/shapes/shape.h"

#include <cmath>

#include "core/error.h"

namespace lockstep::masks {
namespace {

/// Calls `visit` with the two ends of each side of a ring.
template <class Visit>
void each_side(const Ring& ring, const Visit& visit) {
  for (size_t i = 0; i < ring.size(); ++i) visit(ring[i], ring[(i + 1) % ring.size()]);
}

/// Where the line through two points is at the height `y`. The order of the points changes no bit, so two shapes that
/// share a side never share a pixel.
double crossing(Point a, Point b, double y) {
  if (a[1] > b[1]) std::swap(a, b);
  return a[0] + (b[0] - a[0]) * (y - a[1]) / (b[1] - a[1]);
}

double ring_area(const Ring& ring) {
  double twice = 0;
  each_side(ring, [&](const Point& a, const Point& b) { twice += a[0] * b[1] - b[0] * a[1]; });
  return std::abs(twice) / 2;
}

/// The first of `count` pixels whose centre is not before `place`.
int32_t first_pixel_from(double place, int32_t count) {
  return static_cast<int32_t>(std::clamp<double>(std::ceil(place - 0.5), 0, count));
}

/// Each row of pixels crosses the rings an even number of times, and is inside between every other two crossings.
void fill_polygon(const Polygon& polygon, const Frame& frame, int32_t value, LabelMap& map) {
  const auto in_map = [&](const Point& point) {
    return Point{(point[0] - frame.left) / frame.shrink, (point[1] - frame.top) / frame.shrink};
  };

  std::vector<std::pair<int32_t, double>> crossings;  // The row, and the place along it.
  for (const Ring& ring : polygon) {
    each_side(ring, [&](const Point& from, const Point& to) {
      const Point a = in_map(from);
      const Point b = in_map(to);
      const int32_t end = first_pixel_from(std::max(a[1], b[1]), map.height);
      for (int32_t row = first_pixel_from(std::min(a[1], b[1]), map.height); row < end; ++row) {
        crossings.emplace_back(row, crossing(a, b, row + 0.5));
      }
    });
  }
  std::ranges::sort(crossings);

  for (size_t i = 0; i + 1 < crossings.size(); i += 2) {
    const auto row = map.values.begin() + static_cast<int64_t>(crossings[i].first) * map.width;
    std::fill(row + first_pixel_from(crossings[i].second, map.width),
              row + first_pixel_from(crossings[i + 1].second, map.width), value);
  }
}

void fill_runs(const std::vector<int64_t>& runs, int32_t value, LabelMap& map) {
  int64_t start = 0;
  for (size_t i = 0; i < runs.size(); start += runs[i++]) {
    if (i % 2 == 0) continue;
    for (int64_t at = start; at < std::min<int64_t>(start + runs[i], map.size()); ++at) {
      map.values[at % map.height * map.width + at / map.height] = value;
    }
  }
}

}  // namespace

Box Shape::box() const {
  Box box{.top = HUGE_VAL, .left = HUGE_VAL, .bottom = -HUGE_VAL, .right = -HUGE_VAL};
  for (const Polygon& polygon : polygons) {
    for (const auto& [x, y] : polygon[0]) {
      box = {std::min(box.top, y), std::min(box.left, x), std::max(box.bottom, y), std::max(box.right, x)};
    }
  }
  return box;
}

double Shape::area() const {
  double total = 0;
  for (const Polygon& polygon : polygons) {
    for (size_t i = 0; i < polygon.size(); ++i) total += (i == 0 ? 1 : -1) * ring_area(polygon[i]);
  }
  for (size_t i = 1; i < runs.size(); i += 2) total += static_cast<double>(runs[i]);
  return total;
}

bool Shape::holds(const Point& point) const {
  return std::ranges::any_of(polygons, [&](const Polygon& polygon) {
    return std::ranges::count_if(polygon, [&](const Ring& ring) { return is_inside(point, ring); }) % 2 == 1;
  });
}

Point checked_point(double x, double y) {
  constexpr double kFurthest = 1e9;
  if (std::max(std::abs(x), std::abs(y)) > kFurthest) throw InputError("({}, {}) lies in no image", x, y);
  return {x, y};
}

bool is_inside(const Point& point, const Ring& ring) {
  bool inside = false;
  each_side(ring, [&](const Point& a, const Point& b) {
    if ((a[1] <= point[1]) != (b[1] <= point[1]) && crossing(a, b, point[1]) <= point[0]) inside = !inside;
  });
  return inside;
}

void fill(const Shape& shape, const Frame& frame, int32_t value, LabelMap& map) {
  for (const Polygon& polygon : shape.polygons) fill_polygon(polygon, frame, value, map);
  fill_runs(shape.runs, value, map);
}

void Drawing::sort_objects() {
  std::multimap<double, Shape, std::greater<>> by_area;
  for (Shape& object : objects) {
    const double area = object.area();
    by_area.emplace(area, std::move(object));
  }

  objects.clear();
  for (auto& [area, object] : by_area) objects.push_back(std::move(object));
}

LabelMap paint(const Drawing& drawing, const Shape* region, const Frame& frame, int64_t height, int64_t width) {
  LabelMap map(static_cast<int32_t>(height), static_cast<int32_t>(width));
  for (int32_t number = 0; const Shape& object : drawing.objects) fill(object, frame, ++number, map);
  for (const Shape& shape : drawing.ignored) fill(shape, frame, kUnlabelled, map);
  if (region == nullptr) return map;

  LabelMap inside(map.height, map.width);
  fill(*region, frame, /*value=*/1, inside);
  map.tensor().masked_fill_(inside.tensor() == 0, kUnlabelled);
  return map;
}

}  // namespace lockstep::masks
