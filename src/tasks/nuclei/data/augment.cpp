#include "tasks/nuclei/data/augment.h"

#include <cmath>
#include <numbers>
#include <typeindex>

namespace lockstep::nuclei {
namespace {

constexpr int64_t kNoiseStarts = 1 << 20, kBlurRadius = 7;

float between(Random& random, double low, double high) { return static_cast<float>(random.uniform(low, high)); }

/// Resampling by `first` and then by `second` takes a pixel through `second` first.
void append(Matrix& first, const Matrix& second) {
  const Matrix a = first;
  for (size_t at = 0; at < a.size(); ++at) {
    const size_t row = at / 3 * 3, column = at % 3;
    first.at(at) = a.at(row) * second.at(column) + a.at(row + 1) * second.at(3 + column) + (column == 2 ? a.at(at) : 0);
  }
}

struct RandomCrop : AugmentStep {
  explicit RandomCrop(const Scope& scope) : AugmentStep(scope, 1) {
    if (size % 32 != 0) scope["size"].complain("it must be a multiple of 32");
  }

  int64_t size = option<int64_t>("size", 128, at_least(32), "Side of the part of a tile that is trained on.");

  void apply(Draws& draws, Random& random) const override {
    draws.window = {between(random, 0, 1), between(random, 0, 1)};
  }
};

struct Mirror : AugmentStep {
  explicit Mirror(const Scope& scope) : AugmentStep(scope, 0.5) {}

  double horizontal = option("horizontal", 0.5, within(0, 1), "Chance of mirroring left and right.");
  double vertical = option("vertical", 0.5, within(0, 1), "Chance of mirroring top and bottom.");

  void apply(Draws& draws, Random& random) const override {
    append(draws.matrix,
           {random.uniform() < horizontal ? -1.0F : 1.0F, 0, 0, 0, random.uniform() < vertical ? -1.0F : 1.0F, 0});
  }
};

struct Translate : AugmentStep {
  explicit Translate(const Scope& scope) : AugmentStep(scope, 0.2) {}

  double amount = option("amount", 0.05, within(0, 2), "The greatest shift, as a share of half a side.");

  void apply(Draws& draws, Random& random) const override {
    append(draws.matrix, {1, 0, between(random, -amount, amount), 0, 1, between(random, -amount, amount)});
  }
};

template <bool kEven>
struct Scale : AugmentStep {
  explicit Scale(const Scope& scope) : AugmentStep(scope, 0.2) {}

  Pair range =
      option("range", Pair{0.8, 1.2}, within(0.05, 20), "Least and greatest factor; over 1 makes nuclei smaller.");

  void apply(Draws& draws, Random& random) const override {
    const float across = between(random, range[0], range[1]);
    append(draws.matrix, {across, 0, 0, 0, kEven ? across : between(random, range[0], range[1]), 0});
  }
};

struct Rotate : AugmentStep {
  explicit Rotate(const Scope& scope) : AugmentStep(scope, 0.75) {}

  double degrees = option("degrees", 179.0, within(0, 360), "The greatest angle, each way.");
  bool right_angles = option("right_angles", false, {}, "Turn by one to three quarters, in place of any angle.");

  void apply(Draws& draws, Random& random) const override {
    const double turn =
        right_angles ? 90 * static_cast<double>(1 + random.below(3)) : random.uniform(-degrees, degrees);
    const auto cosine = static_cast<float>(std::cos(turn * std::numbers::pi / 180)),
               sine = static_cast<float>(std::sin(turn * std::numbers::pi / 180));
    append(draws.matrix, {cosine, -sine, 0, sine, cosine, 0});
  }
};

struct Shear : AugmentStep {
  explicit Shear(const Scope& scope) : AugmentStep(scope, 0.2) {}

  double amount = option("amount", 0.1, share(), "The greatest slant, along each axis.");

  void apply(Draws& draws, Random& random) const override {
    append(draws.matrix, {1, between(random, -amount, amount), 0, between(random, -amount, amount), 1, 0});
  }
};

struct Elastic : AugmentStep {
  explicit Elastic(const Scope& scope) : AugmentStep(scope, 0.5) {}

  Pair alpha =
      option("alpha", Pair{120, 120}, at_least(0), "Twice the pixels that unsmoothed noise would move by, in x and y.");
  double sigma = option("sigma", 8.0, within(0.2, 100), "Pixels over which the noise is smoothed.");

  void apply(Draws& draws, Random& random) const override {
    draws.elastic = draws.matrix;
    draws.noise_starts[0] = static_cast<float>(random.below(kNoiseStarts));
  }
};

struct Hed : AugmentStep {
  explicit Hed(const Scope& scope) : AugmentStep(scope, 0.75) {}

  double strength =
      option("strength", 1.0, within(0, 10), "At 1, each stain is scaled by up to 0.05 and shifted by up to 0.03.");

  void apply(Draws& draws, Random& random) const override {
    std::ranges::copy(draw_stains(random, strength), draws.stains.begin());
    draws.stains.back() = 1;
  }
};

struct ColorJitter : AugmentStep {
  explicit ColorJitter(const Scope& scope) : AugmentStep(scope, 0.3) {}

  double strength = option("strength", 0.4, within(0, 1.25),
                           "Brightness and contrast change by up to 0.8 of this, saturation by 0.5 and hue by 0.2.");

  void apply(Draws& draws, Random& random) const override {
    std::vector<size_t> order{0, 1, 2, 3};
    random.shuffle(order);
    for (size_t slot = 0; const size_t change : order) {
      const double most = strength * std::array{0.8, 0.8, 0.5, 0.2}.at(change);
      const float amount = between(random, -most, most);
      if (change == 3) {
        std::tie(draws.hue, slot) = std::pair(amount, 3);
      } else {
        draws.blends.at(slot++) = {1 + amount, change == 1 ? -amount : 0, change == 2 ? -amount : 0};
      }
    }
  }
};

struct Noise : AugmentStep {
  explicit Noise(const Scope& scope) : AugmentStep(scope, 0.3) {}

  double amount = option("amount", 0.05, within(0, 1), "The most that is added to a value of 0 to 1.");

  void apply(Draws& draws, Random& random) const override {
    draws.noise = static_cast<float>(amount);
    draws.noise_starts[1] = static_cast<float>(random.below(kNoiseStarts));
  }
};

struct Blur : AugmentStep {
  explicit Blur(const Scope& scope) : AugmentStep(scope, 0.2) {}

  Pair sigma =
      option("sigma", Pair{0.1, 2}, within(0.01, 4), "Least and greatest deviation of the Gaussian, in pixels.");

  void apply(Draws& draws, Random& random) const override { draws.blur = between(random, sigma[0], sigma[1]); }
};

}  // namespace

std::array<float, 6> draw_stains(Random& random, double strength) {
  std::array<float, 6> numbers{};
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers.at(i) = between(random, -strength, strength) * (i < 3 ? 0.05F : 0.03F);
  return numbers;
}

Augmentation::Augmentation(const Scope& list) {
  using Row = Kind<AugmentStep>;
  static const std::vector kSteps{Row::of<RandomCrop>("random_crop"),
                                  Row::of<Mirror>("mirror"),
                                  Row::of<Translate>("translate"),
                                  Row::of<Scale<false>>("scale"),
                                  Row::of<Scale<true>>("zoom"),
                                  Row::of<Rotate>("rotate"),
                                  Row::of<Shear>("shear"),
                                  Row::of<Elastic>("elastic"),
                                  Row::of<Hed>("hed"),
                                  Row::of<ColorJitter>("color_jitter"),
                                  Row::of<Noise>("noise"),
                                  Row::of<Blur>("blur")};
  std::set<std::type_index> seen;
  for (const Scope& item : list.items()) {
    const AugmentStep* step = steps_.emplace_back(read_kind(item, kSteps, "", "The step.")).get();
    if (step != nullptr && !seen.emplace(typeid(*step)).second) item.complain("this step is listed twice");
  }
}

template <class Wanted>
const Wanted* Augmentation::find() const {
  for (const auto& step : steps_) {
    if (const auto* found = dynamic_cast<const Wanted*>(step.get())) return found;
  }
  return nullptr;
}

int64_t Augmentation::settle(int64_t tile, int64_t seed, at::Device device) {
  const int64_t side = find<RandomCrop>() == nullptr ? tile : std::min(tile, find<RandomCrop>()->size);
  if (const auto* elastic = find<Elastic>(); elastic != nullptr && std::llround(4 * elastic->sigma) >= side)
    elastic->scope()["sigma"].refuse(fmt::format("it must be under a quarter of the tile's {} pixels", side));
  seed_ = seed;
  stains_.emplace(device);
  std::vector<float> noise(kNoiseStarts + 3 * side * side);
  Random random(seed, Purpose::kAugment);
  for (float& value : noise) value = between(random, -1, 1);
  noise_ = at::tensor(noise).to(device);
  return side;
}

Draws Augmentation::draw(int64_t position) const {
  Draws draws;
  for (int64_t i = 0; i < std::ssize(steps_); ++i) {
    Random random(seed_, Purpose::kAugment, {position, i});
    if (random.uniform() < steps_[i]->chance) steps_[i]->apply(draws, random);
  }
  return draws;
}

Tensor Augmentation::noise_like(const Tensor& like, int64_t channels, const Tensor& starts) const {
  const Tensor first = starts.to(at::kLong).unsqueeze(1);
  return noise_.take(first + at::arange(channels * like.size(2) * like.size(3), first.options()))
      .view({-1, channels, like.size(2), like.size(3)});
}

void Augmentation::apply(Tensor& images, Tensor& labels, const Tensor& draws) const {
  if (steps_.empty()) return;
  const auto field = [&](size_t offset, size_t size = sizeof(float)) {
    return draws.narrow(1, static_cast<int64_t>(offset / sizeof(float)), static_cast<int64_t>(size / sizeof(float)));
  };
  const auto matrix = [&](size_t offset) { return field(offset, sizeof(Matrix)).reshape({-1, 2, 3}); };
  const Tensor starts = field(offsetof(Draws, noise_starts), sizeof(Draws::noise_starts));
  Tensor sources = affine_sources(matrix(offsetof(Draws, matrix)), images.size(2), images.size(3));
  if (const auto* elastic = find<Elastic>()) {
    const Tensor moves =
        elastic_displacement(noise_like(images, 2, starts.select(1, 0)), elastic->sigma, elastic->alpha);
    sources += moves.matmul(matrix(offsetof(Draws, elastic)).narrow(2, 0, 2).transpose(1, 2).unsqueeze(1));
  }
  images = warp(images, sources, false);
  labels = warp(labels, sources, true);

  Recolouring colours;
  if (find<Hed>() != nullptr) colours.stains = field(offsetof(Draws, stains), sizeof(Draws::stains));
  if (find<ColorJitter>() != nullptr) {
    colours.blends = field(offsetof(Draws, blends), sizeof(Draws::blends));
    colours.hue = field(offsetof(Draws, hue));
  }
  if (stains_) images = recolour(images, *stains_, colours, kernel_or_twin(Kernel::kRecolour, images));

  if (find<Noise>() != nullptr)
    images = images + field(offsetof(Draws, noise)).reshape({-1, 1, 1, 1}) * noise_like(images, 3, starts.select(1, 1));
  if (find<Blur>() != nullptr) images = gaussian_blur(images, field(offsetof(Draws, blur)).flatten(), kBlurRadius);
  images = images.clamp(0, 1);
}

}  // namespace lockstep::nuclei
