// With a stand-in network that looks only at a pixel and its neighbours, tiles and regions must change nothing.
#include "tasks/nuclei/predict/stitching.h"

#include "core/random.h"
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
  const auto read = [&](const Window& window, int64_t coarser) {
    return padded.slice(0, 100 + window.top, 100 + window.bottom, coarser)
        .slice(1, 100 + window.left, 100 + window.right, coarser);
  };
  const masks::Canvas canvas{.height = 330, .width = 600, .read = read};
  const Probabilities whole(read_discs(image.unsqueeze(0))[0]);
  Labelling expected = whole.labelling(whole.nuclei({}));

  const masks::PredictConfig config{Scope(config_from({"overlap=16"})),
                                    {.tile_size = 96, .batch_size = 8, .region_tiles = 2}};
  const Tensor maps = at::zeros({480, 640, 2}, at::kInt);
  std::vector<FoundNucleus> nuclei;
  int64_t tiles = 0;
  const auto network = [&](const Tensor& batch) {
    tiles += batch.size(0);
    return read_discs(batch);
  };
  Stitcher stitcher(config.region_side(), {});
  const masks::Tiling tiling{
      .network = network, .config = config, .threads = 2, .with_margins = true, .skips_glass = true};
  each_region(canvas, tiling, [&](const masks::RegionValues& region) {
    const RegionResult result = stitcher.add(region);
    region.square.of(maps).copy_(result.maps);
    nuclei.insert(nuclei.end(), result.nuclei.begin(), result.nuclei.end());
  });
  const std::vector<Tensor> found = Window{.bottom = 330, .right = 600}.of(maps).unbind(2);
  const std::vector<Region> regions = regions_of(LabelMap(found[0])), wanted = regions_of(expected.ids);
  EXPECT_GT(wanted.size(), 150);
  EXPECT_TRUE(std::set(regions.begin(), regions.end()) == std::set(wanted.begin(), wanted.end()));
  EXPECT_TRUE(found[1].equal(expected.classes.tensor()));
  EXPECT_LT(tiles, (3 + 3 + 1) * 3 * 4);  // Blank ones are skipped.

  ASSERT_EQ(nuclei.size(), regions.size());
  for (FoundNucleus& nucleus : nuclei) {
    EXPECT_TRUE(nucleus.box.of(found[0]).eq(nucleus.id).equal(nucleus.pixels.tensor() == 1));
    EXPECT_EQ(nucleus.pixels.tensor().sum().item<int64_t>(), regions[nucleus.id - 1].size());
  }
}

}  // namespace
}  // namespace lockstep::nuclei
