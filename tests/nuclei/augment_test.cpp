#include "data/augment/steps.h"
#include "data/augment/warper.h"
#include "support/scratch.h"

namespace lockstep::nuclei {
namespace {

TEST(NucleiColours, HueTurnsAsOnTheColourWheel) {
  const Tensor colours = at::tensor({1.0, 0.0, 0.0, 0.2, 0.8, 0.5, 0.1, 0.3, 0.9, 0.4, 0.4, 0.4}).view({4, 3, 1, 1});
  EXPECT_TRUE(turn_hue(colours, at::full(4, 1.0 / 3, at::kDouble)).allclose(colours.roll(1, 1)));
  EXPECT_TRUE(turn_hue(colours, at::full(4, -0.5, at::kDouble))
                  .allclose(colours.amax(1, true) + colours.amin(1, true) - colours));
  EXPECT_TRUE(turn_hue(colours, at::full(4, 1.0 / 12, at::kDouble))[0].flatten().allclose(at::tensor({1.0, 0.5, 0.0})));
}

TEST(NucleiColours, BlendsAreBrightnessContrastAndSaturation) {
  const Tensor images =
      at::tensor({1.0, 0.0, 0.0, 0.0, 0.0, 0.0}).view({1, 3, 1, 2}).expand({3, -1, -1, -1});  // Red, black.
  const Tensor blended =
      blend_with_grey(images, at::tensor({0.5, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0}).view({3, 3}));
  EXPECT_TRUE(blended[0].allclose(images[0] / 2));
  EXPECT_TRUE(blended[1].allclose(at::full({3, 1, 2}, 0.2989 / 2, at::kDouble)));
  EXPECT_TRUE(blended[2].allclose(at::tensor({0.2989, 0.0}).expand({3, 1, 2})));
}

TEST(NucleiAugment, OneWarpEqualsTheStepsInTurnAndMovesLabelsWithPixels) {
  const auto applied = [](const std::string& steps, Tensor images, Tensor labels) {
    constexpr int64_t kSeed = 3;
    const Augmentation augmentation(Scope(config_from({"augment=" + steps})), mask_steps(), "");
    std::vector<Warp> warps(images.size(0));
    for (int64_t i = 0; i < images.size(0); ++i) warps[i] = augmentation.draw(View{}, kSeed, i).warp;
    Warper(augmentation, /*side=*/32, kSeed, at::kCPU).apply(images, labels, Warper::as_tensor(warps));
    return std::pair(images, labels);
  };
  // Bilinear sampling keeps a ramp exact, so steps may be applied one at a time. Away from the edges, that is.
  const Tensor ramp = (at::arange(32.0).unsqueeze(1) * 2 + at::arange(32.0)).div(96).expand({6, 3, 32, 32});
  const auto only = [](int first, int second) {
    return fmt::format("[{{rotate: {{chance: {}}}}}, {{translate: {{chance: {}, amount: 0.2}}}}]", first, second);
  };
  const auto middle = [](const Tensor& x) { return x.narrow(2, 11, 10).narrow(3, 11, 10); };
  const auto [both, labels] = applied(only(1, 1), ramp, ramp);
  const Tensor in_turn = applied(only(0, 1), applied(only(1, 0), ramp, ramp).first, ramp).first;
  EXPECT_TRUE(middle(both).allclose(middle(in_turn), 0, 1e-5));
  EXPECT_LE((middle(both) - middle(labels)).abs().max().item<double>(), 1.5 / 96 + 1e-5);
  EXPECT_GT((middle(both[0].unsqueeze(0)) - middle(both[1].unsqueeze(0))).abs().max().item<double>(), 0.02);
}

}  // namespace
}  // namespace lockstep::nuclei
