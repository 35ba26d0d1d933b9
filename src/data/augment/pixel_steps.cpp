// The steps that change the pixels of a crop. Each adds operations to a short program, which kernels/retouch.h runs.
#include <cmath>
#include <numbers>

#include "data/augment/steps.h"

namespace lockstep {
namespace {

struct PixelStep : AugmentStep {
  explicit PixelStep(const Scope& scope) : AugmentStep(scope, Stage::kPixels) {}
};

/// Turns the image clockwise and scales it about its centre, and then shifts it.
Retouch turn_scale_shift(Canvas canvas, double degrees, double scale, double right, double down) {
  const double angle = degrees * std::numbers::pi / 180;
  const double cos = std::cos(angle) / scale;
  const double sin = std::sin(angle) / scale;

  const double x = static_cast<double>(canvas.width - 1) / 2;
  const double y = static_cast<double>(canvas.height - 1) / 2;
  return Retouch::of(Touch::kWarp, cos, sin, x - cos * (x + right) - sin * (y + down), -sin, cos,
                     y + sin * (x + right) - cos * (y + down));
}

/// Cubuk et al. (2020), with torchvision's fourteen operations in its order.
struct RandAugment : PixelStep {
  using PixelStep::PixelStep;

  int64_t operations = option<int64_t>("operations", 2, within(1, 16), "How many are drawn for each image.");
  double magnitude = option("magnitude", 9.0, within(0, 30), "Their strength.");

  [[nodiscard]] std::set<Touch> touches() const override {
    using enum Touch;
    return {kWarp, kBrightness, kSaturation, kContrast, kSharpness, kPosterize, kSolarize, kAutocontrast, kEqualize};
  }

  void draw(View& view, Random& random) const override {
    const double strength = magnitude / 30;
    for (int64_t i = 0; i < operations; ++i) {
      const int64_t choice = random.below(14);
      const double amount = random.below(2) == 0 ? strength : -strength;
      const double shear = 0.3 * amount;
      const double share = 1 + 0.9 * amount;
      const auto shift = [&](int64_t side) { return std::trunc(amount * static_cast<double>(side) * 150 / 331); };

      const std::array choices{Retouch{},
                               Retouch::of(Touch::kWarp, 1, shear, shear / 2, 0, 1, 0),
                               Retouch::of(Touch::kWarp, 1, 0, 0, shear, 1, shear / 2),
                               turn_scale_shift(view.canvas, 0, 1, shift(view.canvas.width), 0),
                               turn_scale_shift(view.canvas, 0, 1, 0, shift(view.canvas.height)),
                               turn_scale_shift(view.canvas, -30 * amount, 1, 0, 0),
                               Retouch::of(Touch::kBrightness, share),
                               Retouch::of(Touch::kSaturation, share),
                               Retouch::of(Touch::kContrast, share),
                               Retouch::of(Touch::kSharpness, share),
                               Retouch::of(Touch::kPosterize, 8 - std::rint(4 * strength)),
                               Retouch::of(Touch::kSolarize, 255 - 8.5 * magnitude),
                               Retouch::of(Touch::kAutocontrast),
                               Retouch::of(Touch::kEqualize)};
      view.program.push_back(choices.at(choice));
    }
  }
};

struct ColourJitter : PixelStep {
  using PixelStep::PixelStep;

  double brightness = option("brightness", 0.4, within(0, 1), "The most that it changes by, as a share.");
  double contrast = option("contrast", 0.4, within(0, 1), "The most that it changes by, as a share.");
  double saturation = option("saturation", 0.4, within(0, 1), "The most that it changes by, as a share.");
  double hue = option("hue", 0.0, within(0, 0.5), "The most that it turns by, as a share of the circle.");

  [[nodiscard]] std::set<Touch> touches() const override {
    std::set all{Touch::kBrightness, Touch::kContrast, Touch::kSaturation};
    if (hue > 0) all.insert(Touch::kHue);
    return all;
  }

  void draw(View& view, Random& random) const override {
    std::vector<Retouch> changes;
    const auto add = [&](Touch touch, double unchanged, double most) {
      if (most > 0) changes.push_back(Retouch::of(touch, unchanged + random.uniform(-most, most)));
    };
    add(Touch::kBrightness, /*unchanged=*/1, brightness);
    add(Touch::kContrast, /*unchanged=*/1, contrast);
    add(Touch::kSaturation, /*unchanged=*/1, saturation);
    add(Touch::kHue, /*unchanged=*/0, hue);

    random.shuffle(changes);
    view.program.insert(view.program.end(), changes.begin(), changes.end());
  }
};

struct RandomAffine : PixelStep {
  using PixelStep::PixelStep;

  double degrees = option("degrees", 45.0, within(0, 180), "The most that the image turns each way.");
  double shift = option("shift", 0.25, within(0, 1), "The most that it moves along each axis, as a share of its side.");
  Pair zoom = ordered_pair("zoom", {0.9, 1.1}, within(0.01, 100), "Least and greatest factor that it is scaled by.");

  [[nodiscard]] std::set<Touch> touches() const override { return {Touch::kWarp}; }

  void draw(View& view, Random& random) const override {
    const auto pixels = [&](int64_t side) {
      return std::rint(random.uniform(-shift, shift) * static_cast<double>(side));
    };
    const double angle = random.uniform(-degrees, degrees);
    const double right = pixels(view.canvas.width);
    const double down = pixels(view.canvas.height);
    const double scale = random.uniform(zoom[0], zoom[1]);
    view.program.push_back(turn_scale_shift(view.canvas, angle, scale, right, down));
  }
};

/// Zhong et al. (2020).
struct RandomErase : PixelStep {
  using PixelStep::PixelStep;

  double chance = option("chance", 0.25, within(0, 1), "Share of the images that get a black box.");
  Pair area = ordered_pair("area", {0.02, 0.33}, within(0, 1), "Least and greatest share of the image in the box.");
  Pair aspect =
      ordered_pair("aspect", {0.3, 3.3}, within(0.01, 100), "Least and greatest height over width of the box.");

  [[nodiscard]] std::set<Touch> touches() const override { return {Touch::kErase}; }

  void draw(View& view, Random& random) const override {
    constexpr int kTries = 10;
    const auto height = static_cast<double>(view.canvas.height);
    const auto width = static_cast<double>(view.canvas.width);

    Retouch& box = view.program.emplace_back();
    if (random.uniform() >= chance) return;

    for (int i = 0; i < kTries; ++i) {
      const double pixels = height * width * random.uniform(area[0], area[1]);
      const double ratio = std::exp(random.uniform(std::log(aspect[0]), std::log(aspect[1])));
      const double h = std::rint(std::sqrt(pixels * ratio));
      const double w = std::rint(std::sqrt(pixels / ratio));
      if (h >= height || w >= width) continue;

      const auto top = static_cast<double>(random.below(std::llround(height - h) + 1));
      const auto left = static_cast<double>(random.below(std::llround(width - w) + 1));
      box = Retouch::of(Touch::kErase, top, top + h, left, left + w);
      return;
    }
  }
};

}  // namespace

AugmentSteps pixel_steps() {
  using Row = Kind<AugmentStep>;
  return {Row::of<RandAugment>("rand_augment"), Row::of<ColourJitter>("color_jitter"),
          Row::of<RandomAffine>("random_affine"), Row::of<RandomErase>("random_erase")};
}

}  // namespace lockstep
