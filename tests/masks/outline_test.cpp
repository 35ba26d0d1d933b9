// Outlines are how masks travel to QuPath and back, so they must lose nothing.
#include "masks/shapes/outline.h"

#include <gtest/gtest.h>

#include <set>

#include "core/random.h"

namespace lockstep::masks {
namespace {

TEST(Outlines, PaintingThemGivesBackAnyMap) {
  for (int64_t seed = 0; seed < 200; ++seed) {
    Random random(seed, Purpose::kOrder);
    LabelMap map(1 + static_cast<int32_t>(random.below(24)), 1 + static_cast<int32_t>(random.below(24)));
    const double filled = random.uniform();
    for (int32_t& value : map.values)
      value = random.uniform() < filled ? 1 + static_cast<int32_t>(random.below(1 + seed % 3)) : 0;

    const Frame frame{.top = 40, .left = -7, .shrink = random.uniform(0.3, 4)};
    LabelMap painted(map.height, map.width);
    std::set<Point> corners;
    for (const Region& part : connected_parts(map)) {
      const Polygon polygon = trace(map, part, frame);
      fill({.polygons = {polygon}}, frame, map[part[0]], painted);

      // QuPath takes only polygons whose rings do not touch.
      corners.clear();
      for (const Ring& ring : polygon) {
        for (const Point& corner : ring) EXPECT_TRUE(corners.insert(corner).second) << seed;
      }
    }
    EXPECT_EQ(painted.values, map.values) << seed;
  }
}

}  // namespace
}  // namespace lockstep::masks
