// The steps for tiles with masks. The geometric ones multiply into one matrix, so that an image and its masks are
// resampled once, and alike. warper.h applies what they draw.
#include <cmath>
#include <numbers>

#include "data/augment/steps.h"
#include "data/augment/warper.h"

namespace lockstep {
namespace {

float between(Random& random, double low, double high) { return static_cast<float>(random.uniform(low, high)); }

/// Resampling by `first` and then by `second` takes a pixel through `second` first.
void append(AffineMatrix& first, const AffineMatrix& second) {
  const AffineMatrix a = first;
  for (size_t at = 0; at < a.size(); ++at) {
    const size_t row = at / 3 * 3;
    const size_t column = at % 3;
    first.at(at) = a.at(row) * second.at(column) + a.at(row + 1) * second.at(3 + column) + (column == 2 ? a.at(at) : 0);
  }
}

/// A step that only some samples get.
struct WarpStep : AugmentStep {
  WarpStep(const Scope& scope, double default_chance)
      : AugmentStep(scope),
        chance(option("chance", default_chance, within(0, 1), "Share of the samples that get this step.")) {
    may_repeat = false;
  }

  void draw(View& view, Random& random) const final {
    if (random.uniform() < chance) draw_warp(view.warp, random);
  }

  virtual void draw_warp(Warp& warp, Random& random) const = 0;

  double chance;
};

struct CropTile : WarpStep {
  explicit CropTile(const Scope& scope) : WarpStep(scope, /*default_chance=*/1) {
    if (size % 32 != 0) scope["size"].complain("it must be a multiple of 32");
  }

  int64_t size = option<int64_t>("size", 128, at_least(32), "Side of the part of a tile that is trained on.");

  void draw_warp(Warp& warp, Random& random) const override {
    warp.window = {between(random, 0, 1), between(random, 0, 1)};
  }

  void add_settings(WarpSettings& settings) const override { settings.crop_size = size; }
};

struct Mirror : WarpStep {
  explicit Mirror(const Scope& scope) : WarpStep(scope, /*default_chance=*/0.5) {}

  double horizontal = option("horizontal", 0.5, within(0, 1), "Chance of mirroring left and right.");
  double vertical = option("vertical", 0.5, within(0, 1), "Chance of mirroring top and bottom.");

  void draw_warp(Warp& warp, Random& random) const override {
    const float across = random.uniform() < horizontal ? -1 : 1;
    const float down = random.uniform() < vertical ? -1 : 1;
    append(warp.matrix, {across, 0, 0, 0, down, 0});
  }
};

struct Translate : WarpStep {
  explicit Translate(const Scope& scope) : WarpStep(scope, /*default_chance=*/0.2) {}

  double amount = option("amount", 0.05, within(0, 2), "The greatest shift, as a share of half a side.");

  void draw_warp(Warp& warp, Random& random) const override {
    append(warp.matrix, {1, 0, between(random, -amount, amount), 0, 1, between(random, -amount, amount)});
  }
};

/// With `kEven`, both axes get the same factor.
template <bool kEven>
struct Scale : WarpStep {
  explicit Scale(const Scope& scope) : WarpStep(scope, /*default_chance=*/0.2) {}

  Pair range =
      option("range", Pair{0.8, 1.2}, within(0.05, 20), "Least and greatest factor; over 1 makes things smaller.");

  void draw_warp(Warp& warp, Random& random) const override {
    const float across = between(random, range[0], range[1]);
    append(warp.matrix, {across, 0, 0, 0, kEven ? across : between(random, range[0], range[1]), 0});
  }
};

struct Rotate : WarpStep {
  explicit Rotate(const Scope& scope) : WarpStep(scope, /*default_chance=*/0.75) {}

  double degrees = option("degrees", 179.0, within(0, 360), "The greatest angle, each way.");
  bool right_angles = option("right_angles", false, {}, "Turn by one to three quarters, in place of any angle.");

  void draw_warp(Warp& warp, Random& random) const override {
    const double turn =
        right_angles ? 90 * static_cast<double>(1 + random.below(3)) : random.uniform(-degrees, degrees);
    const auto cosine = static_cast<float>(std::cos(turn * std::numbers::pi / 180));
    const auto sine = static_cast<float>(std::sin(turn * std::numbers::pi / 180));
    append(warp.matrix, {cosine, -sine, 0, sine, cosine, 0});
  }
};

struct Shear : WarpStep {
  explicit Shear(const Scope& scope) : WarpStep(scope, /*default_chance=*/0.2) {}

  double amount = option("amount", 0.1, share(), "The greatest slant, along each axis.");

  void draw_warp(Warp& warp, Random& random) const override {
    append(warp.matrix, {1, between(random, -amount, amount), 0, between(random, -amount, amount), 1, 0});
  }
};

struct Elastic : WarpStep {
  explicit Elastic(const Scope& scope) : WarpStep(scope, /*default_chance=*/0.5) {}

  Pair alpha =
      option("alpha", Pair{120, 120}, at_least(0), "Twice the pixels that unsmoothed noise would move by, in x and y.");
  double sigma = option("sigma", 8.0, within(0.2, 100), "Pixels over which the noise is smoothed.");

  void draw_warp(Warp& warp, Random& random) const override {
    warp.elastic = warp.matrix;
    warp.noise_starts[0] = static_cast<float>(random.below(Warper::kNoiseStarts));
  }

  void add_settings(WarpSettings& settings) const override { settings.elastic = {alpha, sigma, scope()["sigma"]}; }
};

struct Hed : WarpStep {
  explicit Hed(const Scope& scope) : WarpStep(scope, /*default_chance=*/0.75) {}

  double strength =
      option("strength", 1.0, within(0, 10), "At 1, each stain is scaled by up to 0.05 and shifted by up to 0.03.");

  void draw_warp(Warp& warp, Random& random) const override {
    std::ranges::copy(draw_stains(random, strength), warp.stains.begin());
    warp.stains.back() = 1;
  }
};

struct JitterTile : WarpStep {
  explicit JitterTile(const Scope& scope) : WarpStep(scope, /*default_chance=*/0.3) {}

  double strength = option("strength", 0.4, within(0, 1.25),
                           "Brightness and contrast change by up to 0.8 of this, saturation by 0.5 and hue by 0.2.");

  void draw_warp(Warp& warp, Random& random) const override {
    enum Change : uint8_t { kBrightness, kContrast, kSaturation, kHue };
    constexpr std::array kShareOfStrength{0.8, 0.8, 0.5, 0.2};
    constexpr size_t kFirstSlotAfterHue = 3;

    std::vector<size_t> order{kBrightness, kContrast, kSaturation, kHue};
    random.shuffle(order);

    size_t slot = 0;
    for (const size_t change : order) {
      const double most = strength * kShareOfStrength.at(change);
      const float amount = between(random, -most, most);
      if (change == kHue) {
        warp.hue = amount;
        slot = kFirstSlotAfterHue;
      } else {
        warp.blends.at(slot) = {1 + amount, change == kContrast ? -amount : 0, change == kSaturation ? -amount : 0};
        ++slot;
      }
    }
  }
};

struct Noise : WarpStep {
  explicit Noise(const Scope& scope) : WarpStep(scope, /*default_chance=*/0.3) {}

  double amount = option("amount", 0.05, within(0, 1), "The most that is added to a value of 0 to 1.");

  void draw_warp(Warp& warp, Random& random) const override {
    warp.noise = static_cast<float>(amount);
    warp.noise_starts[1] = static_cast<float>(random.below(Warper::kNoiseStarts));
  }
};

struct Blur : WarpStep {
  explicit Blur(const Scope& scope) : WarpStep(scope, /*default_chance=*/0.2) {}

  Pair sigma =
      option("sigma", Pair{0.1, 2}, within(0.01, 4), "Least and greatest deviation of the Gaussian, in pixels.");

  void draw_warp(Warp& warp, Random& random) const override { warp.blur = between(random, sigma[0], sigma[1]); }
};

}  // namespace

AugmentSteps mask_steps() {
  using Row = Kind<AugmentStep>;
  return {Row::of<CropTile>("random_crop"),
          Row::of<Mirror>("mirror"),
          Row::of<Translate>("translate"),
          Row::of<Scale</*kEven=*/false>>("scale"),
          Row::of<Scale</*kEven=*/true>>("zoom"),
          Row::of<Rotate>("rotate"),
          Row::of<Shear>("shear"),
          Row::of<Elastic>("elastic"),
          Row::of<Hed>("hed"),
          Row::of<JitterTile>("color_jitter"),
          Row::of<Noise>("noise"),
          Row::of<Blur>("blur")};
}

}  // namespace lockstep
