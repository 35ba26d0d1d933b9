#include "data/images/augment.h"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

struct RandomResizedCrop : AugmentStep {
  explicit RandomResizedCrop(const Scope& scope) : AugmentStep(scope) {
    if (scale[0] > scale[1] || scale[0] == 0)
      scope["scale"].complain("give the least share, above 0, and then the greatest");
    if (ratio[0] > ratio[1]) scope["ratio"].complain("give the least ratio and then the greatest");
  }

  Pair scale =
      option("scale", Pair{0.08, 1}, within(0, 1), "Least and greatest share of the image's area in the crop.");
  Pair ratio =
      option("ratio", Pair{0.75, 4.0 / 3}, within(0.01, 100), "Least and greatest width over height of the crop.");

  void apply(Crop& crop, int64_t size, Random& random) const override {
    const auto width = static_cast<double>(crop.x.length), height = static_cast<double>(crop.y.length);
    const auto cut = [&](CropAxis& axis, int64_t length, bool centred) {
      const int64_t slack = axis.length - length;
      axis = {axis.start + (centred ? slack / 2 : random.below(slack + 1)), length, size, 0, axis.mirrored};
    };
    constexpr int kTries = 10;
    for (int i = 0; i < kTries; ++i) {
      const double area = width * height * random.uniform(scale[0], scale[1]);
      const double aspect = std::exp(random.uniform(std::log(ratio[0]), std::log(ratio[1])));
      const int64_t w = std::llround(std::sqrt(area * aspect)), h = std::llround(std::sqrt(area / aspect));
      if (w < 1 || w > crop.x.length || h < 1 || h > crop.y.length) continue;
      cut(crop.y, h, false);
      cut(crop.x, w, false);
      return;
    }
    cut(crop.y, std::clamp<int64_t>(std::llround(width / ratio[0]), 1, crop.y.length), true);
    cut(crop.x, std::clamp<int64_t>(std::llround(height * ratio[1]), 1, crop.x.length), true);
  }
};

struct PaddedCrop : AugmentStep {
  using AugmentStep::AugmentStep;

  std::optional<int64_t> padding = optional<int64_t>(
      "padding", within(0, 4096),
      "Pixels that the image may shift each way, with black moving in; by default an eighth of its side.");

  void apply(Crop& crop, int64_t size, Random& random) const override {
    const int64_t most = padding.value_or(size / 8);
    for (CropAxis* axis : {&crop.y, &crop.x}) axis->shift += random.below(2 * most + 1) - most;
  }
};

struct Flip : AugmentStep {
  using AugmentStep::AugmentStep;

  double horizontal = option("horizontal", 0.5, within(0, 1), "Chance of mirroring left and right.");
  double vertical = option("vertical", 0.0, within(0, 1), "Chance of mirroring top and bottom.");

  void apply(Crop& crop, int64_t, Random& random) const override {
    if (random.uniform() < horizontal) crop.x.mirrored ^= 1;
    if (random.uniform() < vertical) crop.y.mirrored ^= 1;
  }
};

bool is_zoom(const std::unique_ptr<AugmentStep>& step) {
  return dynamic_cast<const RandomResizedCrop*>(step.get()) != nullptr;
}

}  // namespace

Augmentation read_augmentation(const Scope& list) {
  using Step = Kind<AugmentStep>;
  static const std::vector kSteps{Step::of<RandomResizedCrop>("random_resized_crop"),
                                  Step::of<PaddedCrop>("padded_crop"), Step::of<Flip>("flip")};
  Augmentation steps;
  for (const Scope& item : list.items()) {
    auto step = read_kind(item, kSteps, "", "The step.");
    if (!step) continue;
    const bool shifted =
        std::ranges::any_of(steps, [](const auto& s) { return dynamic_cast<const PaddedCrop*>(s.get()) != nullptr; });
    if (is_zoom(step) && shifted) item.complain("random_resized_crop must come before padded_crop");
    steps.push_back(std::move(step));
  }
  return steps;
}

bool zooms(const Augmentation& steps) { return std::ranges::any_of(steps, is_zoom); }

Crop centre_crop(const ImageFacts& image, int64_t size, double fraction) {
  const auto short_side = static_cast<int64_t>(static_cast<double>(size) / fraction);
  const auto axis = [&](int64_t length) {
    const int64_t resized = short_side * length / std::min(image.height, image.width);
    // Half-way cases round to even, as in torchvision's CenterCrop.
    return CropAxis{0, length, resized, std::llrint(static_cast<double>(resized - size) / 2), 0};
  };
  return {0, image.width, image.channels, axis(image.height), axis(image.width)};
}

Crop augment(Crop crop, int64_t size, const Augmentation& steps, int64_t seed, int64_t position) {
  for (int64_t i = 0; i < std::ssize(steps); ++i) {
    Random random(seed, Purpose::kAugment, {position, i});
    steps[i]->apply(crop, size, random);
  }
  return crop;
}

}  // namespace lockstep
