// The steps for patches of borehole logs. A log goes all the way round the hole, so it can be turned as well as
// mirrored.
#include "data/augment/steps.h"

namespace lockstep {
namespace {

struct ShiftLog : AugmentStep {
  using AugmentStep::AugmentStep;

  void draw(View& view, Random& random) const override { view.log.shift = random.uniform(-0.5, 0.5); }
};

struct RollLog : AugmentStep {
  using AugmentStep::AugmentStep;

  void draw(View& view, Random& random) const override { view.log.turn = random.uniform(); }
};

struct MirrorLog : AugmentStep {
  using AugmentStep::AugmentStep;

  void draw(View& view, Random& random) const override { view.log.mirrored = random.uniform() < 0.5; }
};

struct BrightenLog : AugmentStep {
  using AugmentStep::AugmentStep;

  double amount =
      option("amount", 0.2, share(), "The most that contrast changes, as a share, and brightness, in deviations.");

  void draw(View& view, Random& random) const override {
    view.log.gain *= 1 + random.uniform(-amount, amount);
    view.log.offset += random.uniform(-amount, amount);
  }
};

struct BlurLog : AugmentStep {
  using AugmentStep::AugmentStep;

  double amount =
      option("amount", 0.5, within(0, 1), "The greatest share of a pixel that is the mean of the 3 x 3 around it.");

  void draw(View& view, Random& random) const override { view.log.blur = random.uniform(0, amount); }
};

struct AddNoiseToLog : AugmentStep {
  using AugmentStep::AugmentStep;

  double amount =
      option("amount", 0.2, within(0, 10), "The greatest deviation of added noise, as a share of the log's.");

  void draw(View& view, Random& random) const override {
    view.log.noise = random.uniform(0, amount);
    view.log.noise_key = random.bits();
  }
};

}  // namespace

AugmentSteps log_steps() {
  using Row = Kind<AugmentStep>;
  return {Row::of<ShiftLog>("shift"),         Row::of<RollLog>("roll"), Row::of<MirrorLog>("mirror"),
          Row::of<BrightenLog>("brightness"), Row::of<BlurLog>("blur"), Row::of<AddNoiseToLog>("noise")};
}

}  // namespace lockstep
