// Joins what a perfect detector, and a shaky one, find in the tiles of a field whose objects are known.
#include "tasks/detection/boxes/field_tiles.h"

#include <gtest/gtest.h>

#include "core/random.h"

namespace lockstep::detection {
namespace {

/// In pixels of the field.
struct TrueBox {
  double left, top, right, bottom;
};

/// Each tile sees its part of each box, however thin, with each edge off by up to `jitter` pixels.
std::vector<std::vector<Object>> see_in_tiles(const TileGrid& grid, const std::vector<TrueBox>& boxes, double jitter,
                                              Random& random) {
  const auto part_of = [&](double low, double high, const TileAxis& axis, int64_t number) {
    const auto share = [&](double place) {
      place += random.uniform(-jitter, jitter) - static_cast<double>(axis.start(number));
      return std::clamp(place / static_cast<double>(axis.tile()), 0.0, 1.0);
    };
    return std::array{share(low), share(high)};
  };

  std::vector<std::vector<Object>> found(grid.count());
  for (int64_t tile = 0; tile < grid.count(); ++tile) {
    for (int64_t label = 0; const TrueBox& box : boxes) {
      const auto [left, right] = part_of(box.left, box.right, grid.x, tile % grid.x.count());
      const auto [top, bottom] = part_of(box.top, box.bottom, grid.y, tile / grid.x.count());
      const Place place{(left + right) / 2, (top + bottom) / 2, right - left, bottom - top};
      if (right > left && bottom > top) found[tile].push_back({label % 2, place, random.uniform(0.6, 1)});
      ++label;
    }
  }
  return found;
}

void expect_each_once(const TileGrid& grid, const std::vector<TrueBox>& boxes, double jitter, Random& random) {
  const std::vector<Object> objects = join_tiles(grid, see_in_tiles(grid, boxes, jitter, random));
  EXPECT_EQ(objects.size(), boxes.size());

  const auto width = static_cast<double>(grid.x.field()), height = static_cast<double>(grid.y.field());
  for (const TrueBox& box : boxes) {
    const auto is_it = [&](const Object& object) {
      const auto [x, y, w, h] = object.place;
      return std::max({std::abs((x - w / 2) * width - box.left), std::abs((x + w / 2) * width - box.right),
                       std::abs((y - h / 2) * height - box.top), std::abs((y + h / 2) * height - box.bottom)}) <=
             jitter + 1e-6;
    };
    EXPECT_EQ(std::ranges::count_if(objects, is_it), 1) << "the box at " << box.left << ", " << box.top;
  }
}

TEST(FieldTiles, CoverTheFieldAndOverlapByHalf) {
  for (int64_t field = 1; field < 200; ++field) {
    const TileAxis axis(field, 37);
    EXPECT_EQ(axis.start(0), 0);
    EXPECT_EQ(axis.start(axis.count() - 1) + axis.tile(), field);
    for (int64_t i = 1; i < axis.count(); ++i) EXPECT_LE(2 * (axis.start(i) - axis.start(i - 1)), axis.tile());
  }
}

TEST(FieldTiles, EachOfManyOverlappingObjectsIsFoundOnce) {
  const TileGrid grid{.y = {700, 96}, .x = {1013, 128}};
  for (const double jitter : {0.0, 1.0}) {
    Random random(/*seed=*/0, Purpose::kEvaluation);
    std::vector<TrueBox> boxes;
    for (int i = 0; i < 600; ++i) {
      const double width = random.uniform(10, 40), height = random.uniform(10, 40);
      const double left = random.uniform(0, 1013 - width), top = random.uniform(0, 700 - height);
      boxes.push_back({left, top, left + width, top + height});
    }
    expect_each_once(grid, boxes, jitter, random);
  }
}

TEST(FieldTiles, AnObjectThatNoTileShowsWholeIsPutTogether) {
  const TileGrid grid{.y = {400, 100}, .x = {400, 100}};
  Random random(/*seed=*/0, Purpose::kEvaluation);
  for (int i = 0; i < 200; ++i) {
    const double left = random.uniform(0, 300), top = random.uniform(0, 300);
    expect_each_once(grid, {{left, top, left + random.uniform(50, 95), top + random.uniform(50, 95)}}, 0, random);
  }
}

}  // namespace
}  // namespace lockstep::detection
