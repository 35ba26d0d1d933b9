// The steps that choose which part of an image is shown, and which way round. Boxes follow the same crop.
#include <algorithm>
#include <cmath>

#include "data/augment/steps.h"

namespace lockstep {
namespace {

/// As in torchvision: it tries some random shapes, and takes the centre if none of them fits into the image.
struct RandomResizedCrop : AugmentStep {
  explicit RandomResizedCrop(const Scope& scope) : AugmentStep(scope, Stage::kZoom) {}

  Pair scale =
      ordered_pair("scale", {0.08, 1}, within(1e-6, 1), "Least and greatest share of the image's area in the crop.");
  Pair ratio =
      ordered_pair("ratio", {0.75, 4.0 / 3}, within(0.01, 100), "Least and greatest width over height of the crop.");

  void draw(View& view, Random& random) const override {
    constexpr int kTries = 10;
    CropAxis& y = view.crop.y;
    CropAxis& x = view.crop.x;
    const auto width = static_cast<double>(x.length);
    const auto height = static_cast<double>(y.length);

    for (int i = 0; i < kTries; ++i) {
      const double area = width * height * random.uniform(scale[0], scale[1]);
      const double aspect = std::exp(random.uniform(std::log(ratio[0]), std::log(ratio[1])));
      const int64_t w = std::llround(std::sqrt(area * aspect));
      const int64_t h = std::llround(std::sqrt(area / aspect));
      if (w < 1 || w > x.length || h < 1 || h > y.length) continue;

      cut(y, /*offset=*/random.below(y.length - h + 1), h, view.canvas.height);
      cut(x, /*offset=*/random.below(x.length - w + 1), w, view.canvas.width);
      return;
    }

    const int64_t h = std::clamp<int64_t>(std::llround(width / ratio[0]), 1, y.length);
    const int64_t w = std::clamp<int64_t>(std::llround(height * ratio[1]), 1, x.length);
    cut(y, /*offset=*/(y.length - h) / 2, h, view.canvas.height);
    cut(x, /*offset=*/(x.length - w) / 2, w, view.canvas.width);
  }

  static void cut(CropAxis& axis, int64_t offset, int64_t length, int64_t resized) {
    axis.start += offset;
    axis.length = length;
    axis.resized = resized;
    axis.shift = 0;
  }
};

struct PaddedCrop : AugmentStep {
  explicit PaddedCrop(const Scope& scope) : AugmentStep(scope, Stage::kShift) {}

  std::optional<int64_t> padding = optional<int64_t>(
      "padding", within(0, 4096),
      "Pixels that the image may shift each way, with black moving in; by default an eighth of its side.");

  void draw(View& view, Random& random) const override {
    const auto draw_shift = [&](int64_t side) {
      const int64_t most = padding.value_or(side / 8);
      return random.below(2 * most + 1) - most;
    };
    view.crop.y.shift += draw_shift(view.canvas.height);
    view.crop.x.shift += draw_shift(view.canvas.width);
  }
};

struct Flip : AugmentStep {
  using AugmentStep::AugmentStep;

  double horizontal = option("horizontal", 0.5, within(0, 1), "Chance of mirroring left and right.");
  double vertical = option("vertical", 0.0, within(0, 1), "Chance of mirroring top and bottom.");

  void draw(View& view, Random& random) const override {
    if (random.uniform() < horizontal) view.crop.x.mirrored ^= 1;
    if (random.uniform() < vertical) view.crop.y.mirrored ^= 1;
  }
};

struct RandomCrop : AugmentStep {
  using AugmentStep::AugmentStep;

  double chance = option("chance", 0.5, within(0, 1), "Share of the images that are cropped.");
  Pair sides = ordered_pair("sides", {0.64, 1.5}, within(0.01, 100),
                            "Least and greatest side of the crop, as shares of the image's short side.");

  void draw(View& view, Random& random) const override {
    if (random.uniform() >= chance) return;

    const auto short_side = static_cast<double>(std::min(view.crop.x.length, view.crop.y.length));
    for (CropAxis* axis : {&view.crop.y, &view.crop.x}) {
      const auto pixels = [&](double share) {
        return std::clamp<int64_t>(std::llround(share * short_side), 1, axis->length);
      };
      const int64_t length = pixels(sides[0]) + random.below(pixels(sides[1]) - pixels(sides[0]) + 1);
      axis->start += random.below(axis->length - length + 1);
      axis->length = length;
    }
  }
};

struct RandomResize : AugmentStep {
  using AugmentStep::AugmentStep;

  Pair scale =
      ordered_pair("scale", {0.6, 1}, within(0.01, 1), "Least and greatest short side, as shares of data.image_size.");

  void draw(View& view, Random& random) const override { view.short_side *= random.uniform(scale[0], scale[1]); }
};

}  // namespace

AugmentSteps image_steps() {
  using Row = Kind<AugmentStep>;
  AugmentSteps steps{Row::of<RandomResizedCrop>("random_resized_crop"), Row::of<PaddedCrop>("padded_crop"),
                     Row::of<Flip>("flip")};
  std::ranges::copy(pixel_steps(), std::back_inserter(steps));
  std::ranges::copy(mixing_steps(), std::back_inserter(steps));
  return steps;
}

AugmentSteps box_steps() {
  using Row = Kind<AugmentStep>;
  return {Row::of<Flip>("flip"), Row::of<RandomCrop>("random_crop"), Row::of<RandomResize>("random_resize")};
}

}  // namespace lockstep
