#include <set>

#include "data/augment/steps.h"
#include "data/images/whole_images.h"
#include "support/scratch.h"

namespace lockstep {
namespace {

constexpr int64_t kDraws = 4000;

/// The crops of one image at many stream positions.
std::vector<Crop> draw_crops(const std::string& steps, int64_t height, int64_t width) {
  const Scope root(config_from({"augment=" + steps}));
  const Augmentation augmentation(root, image_steps(), "");
  root.ledger().check();
  std::vector<Crop> crops(kDraws);
  for (int64_t i = 0; i < kDraws; ++i)
    crops[i] = augmentation.draw(centre_view({height, width, 3}, {32, 32}, 1), /*seed=*/0, i).crop;
  return crops;
}

TEST(Augment, RandomResizedCropsAreInsideAndUniformInArea) {
  double shares = 0;
  std::set<std::pair<int64_t, int64_t>> corners;
  for (const auto& [offset, width, channels, y, x] :
       draw_crops("[{random_resized_crop: {scale: [0.1, 0.5]}}]", 300, 400)) {
    ASSERT_TRUE(y.start >= 0 && y.start + y.length <= 300 && x.start >= 0 && x.start + x.length <= 400);
    ASSERT_NEAR(std::log(static_cast<double>(x.length) / static_cast<double>(y.length)), 0, std::log(4.0 / 3) + 0.01);
    shares += static_cast<double>(x.length * y.length) / (300 * 400);
    corners.emplace(y.start, x.start);
  }
  EXPECT_NEAR(shares / kDraws, 0.3, 0.01);
  EXPECT_GT(corners.size(), kDraws * 9 / 10);
}

TEST(Augment, ACropThatCannotFitBecomesTheCentre) {
  const Crop crop = draw_crops("[{random_resized_crop: {scale: [0.9, 1]}}]", 30, 400)[0];
  EXPECT_EQ(std::tuple(crop.y.start, crop.y.length, crop.x.start, crop.x.length), std::tuple(0, 30, 180, 40));
}

TEST(Augment, ShiftsAndFlipsAreIndependent) {
  std::map<std::array<int64_t, 4>, int> counts;
  for (const Crop& crop : draw_crops("[{padded_crop: {padding: 1}}, {flip: {vertical: 0.5}}]", 32, 32)) {
    ++counts[{crop.y.shift, crop.x.shift, crop.y.mirrored, crop.x.mirrored}];
  }
  ASSERT_EQ(counts.size(), 3 * 3 * 2 * 2);
  EXPECT_EQ(counts.begin()->first, (std::array<int64_t, 4>{-1, -1, 0, 0}));
  for (const auto& [kind, count] : counts) EXPECT_NEAR(count, kDraws / 36.0, 45);  // Over four standard deviations.
}

}  // namespace
}  // namespace lockstep
