// With a stand-in network that looks only at a pixel and its neighbours, tiles and regions must change nothing.
#include "tasks/nuclei/predict/tiling.h"

#include "support/scratch.h"

namespace lockstep::nuclei {
namespace {

/// Dark discs on white, many of them touching. Red is 0 inside a disc, and green is its class.
Tensor draw_discs(int64_t height, int64_t width) {
  const Tensor image = at::full({height, width, 3}, 255, at::kByte);
  Random random(0, Purpose::kOrder);
  for (int i = 0; i < 260; ++i) {
    const Tensor distance =
        at::hypot(at::arange(height).unsqueeze(1) - random.uniform(0, 330), at::arange(width) - random.uniform(0, 420));
    const double radius = random.uniform(4, 10);
    image.select(2, 0).masked_fill_(distance < radius, 100).masked_fill_(distance < radius - 2, 0);
    image.select(2, 1).masked_fill_(distance < radius, i % 2);
  }
  return image;
}

Tensor read_discs(const Tensor& tiles) {
  const std::vector<Tensor> rgb = tiles.unbind(3);
  return at::stack({rgb[0] == 255, rgb[0] == 0, rgb[0] == 100, rgb[1] == 255, rgb[1] == 0, rgb[1] == 1}, 3)
      .to(at::kFloat);
}

TEST(Tiling, EachNucleusIsFoundOnceAndWhole) {
  const Tensor image = draw_discs(330, 600);  // The right end is blank.
  const Tensor padded = at::constant_pad_nd(image, {0, 0, 100, 100, 100, 100}, 255);
  const Canvas canvas{
      330, 600, 1, [&](int64_t top, int64_t left, int64_t side, int64_t coarser) {
        return padded.slice(0, 100 + top, 100 + top + side, coarser).slice(1, 100 + left, 100 + left + side, coarser);
      }};
  const Probabilities whole(read_discs(image.unsqueeze(0))[0]);
  Labelling expected = whole.labelling(whole.nuclei({}));

  const PredictConfig config{Scope(config_from({"tile_size=96", "overlap=16", "region_tiles=2"}))};
  const Tensor maps = at::zeros({2, 480, 640}, at::kInt);
  std::vector<Outline> outlines;
  int64_t tiles = 0;
  const auto network = [&](const Tensor& batch) {
    tiles += batch.size(0);
    return read_discs(batch);
  };
  find_nuclei(canvas, network, {}, config, 2, [&](const RegionResult& region) {
    maps.narrow(1, region.top, 160).narrow(2, region.left, 160).copy_(at::stack({region.ids, region.classes}));
    outlines.insert(outlines.end(), region.nuclei.begin(), region.nuclei.end());
  });
  const Tensor found = maps.narrow(1, 0, 330).narrow(2, 0, 600);
  const std::vector<Region> regions = regions_of(LabelMap(found[0])), wanted = regions_of(expected.ids);
  EXPECT_GT(wanted.size(), 150);
  EXPECT_TRUE(std::set(regions.begin(), regions.end()) == std::set(wanted.begin(), wanted.end()));
  EXPECT_TRUE(found[1].equal(expected.classes.tensor()));
  EXPECT_LT(tiles, (3 + 3 + 1) * 3 * 4);  // Blank ones are skipped.

  ASSERT_EQ(outlines.size(), regions.size());
  for (const Outline& outline : outlines) {
    EXPECT_EQ(outline.area, regions[outline.id - 1].size());
    double area = 0;  // The outline cuts an eighth of a pixel from each of four corners.
    for (auto before = outline.corners.back(); const auto& corner : outline.corners) {
      area += (before[0] * corner[1] - corner[0] * before[1]) / 2;
      before = corner;
    }
    EXPECT_GE(area, static_cast<double>(outline.area) - 0.5);
    EXPECT_NEAR(outline.x, Bounds(regions[outline.id - 1], 600).column + 0.5, 1e-9);
  }
}

}  // namespace
}  // namespace lockstep::nuclei
