#include "tasks/detection/augment.h"

#include <cmath>

#include "core/random.h"
#include "data/images/flip.h"

namespace lockstep::detection {
namespace {

template <class View>
struct Step : KindSection {
  using KindSection::KindSection;

  virtual void apply(View& view, Random& random) const = 0;
};

struct FlipBoxes : Step<BoxView> {
  using Step::Step;

  Mirroring chances{scope()};

  void apply(BoxView& view, Random& random) const override { chances.apply(view.y, view.x, random); }
};

struct RandomCrop : Step<BoxView> {
  using Step::Step;

  double chance = option("chance", 0.5, within(0, 1), "Share of the images that are cropped.");
  Pair sides = ordered_pair("sides", {0.64, 1.5}, within(0.01, 100),
                            "Least and greatest side of the crop, as shares of the image's short side.");

  void apply(BoxView& view, Random& random) const override {
    if (random.uniform() >= chance) return;
    const auto short_side = static_cast<double>(std::min(view.x.length, view.y.length));
    for (CropAxis* axis : {&view.y, &view.x}) {
      const auto pixels = [&](double share) {
        return std::clamp<int64_t>(std::llround(share * short_side), 1, axis->length);
      };
      const int64_t length = pixels(sides[0]) + random.below(pixels(sides[1]) - pixels(sides[0]) + 1);
      axis->start += random.below(axis->length - length + 1);
      axis->length = length;
    }
  }
};

struct RandomResize : Step<BoxView> {
  using Step::Step;

  Pair scale =
      ordered_pair("scale", {0.6, 1}, within(0.01, 1), "Least and greatest short side, as shares of data.image_size.");

  void apply(BoxView& view, Random& random) const override { view.short_side *= random.uniform(scale[0], scale[1]); }
};

struct Shift : Step<PatchView> {
  using Step::Step;

  void apply(PatchView& view, Random& random) const override { view.shift = random.uniform(-0.5, 0.5); }
};

struct Roll : Step<PatchView> {
  using Step::Step;

  void apply(PatchView& view, Random& random) const override { view.turn = random.uniform(); }
};

struct Mirror : Step<PatchView> {
  using Step::Step;

  void apply(PatchView& view, Random& random) const override { view.mirrored = random.uniform() < 0.5; }
};

struct Brightness : Step<PatchView> {
  using Step::Step;

  double amount =
      option("amount", 0.2, share(), "The most that contrast changes, as a share, and brightness, in deviations.");

  void apply(PatchView& view, Random& random) const override {
    view.gain *= 1 + random.uniform(-amount, amount);
    view.offset += random.uniform(-amount, amount);
  }
};

struct Blur : Step<PatchView> {
  using Step::Step;

  double amount =
      option("amount", 0.5, within(0, 1), "The greatest share of a pixel that is the mean of the 3 x 3 around it.");

  void apply(PatchView& view, Random& random) const override { view.blur = random.uniform(0, amount); }
};

struct Noise : Step<PatchView> {
  using Step::Step;

  double amount =
      option("amount", 0.2, within(0, 10), "The greatest deviation of added noise, as a share of the log's.");

  void apply(PatchView& view, Random& random) const override {
    view.noise = random.uniform(0, amount);
    view.noise_key = random.bits();
  }
};

template <class Wanted>
bool has_step(const Steps& steps) {
  return std::ranges::any_of(steps,
                             [](const auto& step) { return dynamic_cast<const Wanted*>(step.get()) != nullptr; });
}

}  // namespace

Steps read_steps(const Scope& list) {
  using Row = Kind<KindSection>;
  static const std::vector kSteps{Row::of<FlipBoxes>("flip"),
                                  Row::of<RandomCrop>("random_crop"),
                                  Row::of<RandomResize>("random_resize"),
                                  Row::of<Shift>("shift"),
                                  Row::of<Roll>("roll"),
                                  Row::of<Mirror>("mirror"),
                                  Row::of<Brightness>("brightness"),
                                  Row::of<Blur>("blur"),
                                  Row::of<Noise>("noise")};
  Steps steps;
  for (const Scope& item : list.items()) steps.push_back(read_kind(item, kSteps, "", "The step."));
  return steps;
}

template <class View>
View augment(View view, const Steps& steps, int64_t seed, int64_t position) {
  for (int64_t i = 0; i < std::ssize(steps); ++i) {
    const auto* step = dynamic_cast<const Step<View>*>(steps[i].get());
    if (step == nullptr) {
      steps[i]->scope().refuse(
          std::is_same_v<View, BoxView>
              ? "this step is for borehole logs; boxes take flip, random_crop and random_resize"
              : "this step is for boxes; logs take shift, roll, mirror, brightness, blur and noise");
    }
    Random random(seed, Purpose::kAugment, {position, i});
    step->apply(view, random);
  }
  return view;
}

template BoxView augment(BoxView, const Steps&, int64_t, int64_t);
template PatchView augment(PatchView, const Steps&, int64_t, int64_t);

bool crops(const Steps& steps) { return has_step<RandomCrop>(steps); }
bool resizes(const Steps& steps) { return has_step<RandomResize>(steps); }
bool shifts(const Steps& steps) { return has_step<Shift>(steps); }

}  // namespace lockstep::detection
