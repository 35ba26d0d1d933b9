// The steps that mix each image of a micro-batch with the one before it, and their labels in the same proportion.
#include <cmath>

#include "data/augment/steps.h"

namespace lockstep {
namespace {

struct MixingStep : AugmentStep {
  MixingStep(const Scope& scope, double default_alpha)
      : AugmentStep(scope, Stage::kBatch),
        alpha(option("alpha", default_alpha, within(0.01, 5),
                     "An image's own share is drawn from Beta(alpha, alpha).")) {}

  double alpha;
  double chance =
      option("chance", 0.5, within(0, 1), "Share of the micro-batches that are mixed, if this step is picked.");

  /// Draws from the Beta distribution by Johnk's method, in logarithms because the powers underflow.
  double own_share(Random& random) const {
    for (;;) {
      const double x = std::log(1 - random.uniform()) / alpha;
      const double y = std::log(1 - random.uniform()) / alpha;
      if (std::exp(x) + std::exp(y) <= 1) return 1 / (1 + std::exp(y - x));
    }
  }
};

/// Zhang et al. (2018).
struct Mixup : MixingStep {
  explicit Mixup(const Scope& scope) : MixingStep(scope, /*default_alpha=*/0.2) {}

  void draw(View& view, Random& random) const override {
    const double own = random.uniform() < chance ? own_share(random) : 1;
    view.mix = {.own_pixel = own, .own_target = own};
  }
};

/// Yun et al. (2019).
struct Cutmix : MixingStep {
  explicit Cutmix(const Scope& scope) : MixingStep(scope, /*default_alpha=*/1) {}

  void draw(View& view, Random& random) const override {
    if (random.uniform() >= chance) return;

    const Canvas canvas = view.canvas;
    const double share = std::sqrt(1 - own_share(random));
    const auto extent = [&](int64_t length) {
      const auto side = static_cast<double>(length);
      const auto centre = static_cast<double>(random.below(length));
      const double half = std::floor(side * share / 2);
      return std::pair(std::max(0.0, centre - half), std::min(side, centre + half));
    };
    const auto [left, right] = extent(canvas.width);
    const auto [top, bottom] = extent(canvas.height);

    const double covered = (bottom - top) * (right - left) / static_cast<double>(canvas.height * canvas.width);
    view.mix = {.top = top, .bottom = bottom, .left = left, .right = right, .own_target = 1 - covered};
  }
};

}  // namespace

AugmentSteps mixing_steps() {
  using Row = Kind<AugmentStep>;
  return {Row::of<Mixup>("mixup"), Row::of<Cutmix>("cutmix")};
}

}  // namespace lockstep
