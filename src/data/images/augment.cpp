#include "data/images/augment.h"

#include <algorithm>
#include <cmath>

#include "data/images/flip.h"
#include "data/images/pixel_steps.h"

namespace lockstep {
namespace {

struct RandomResizedCrop : AugmentStep {
  using AugmentStep::AugmentStep;

  Pair scale =
      ordered_pair("scale", {0.08, 1}, within(1e-6, 1), "Least and greatest share of the image's area in the crop.");
  Pair ratio =
      ordered_pair("ratio", {0.75, 4.0 / 3}, within(0.01, 100), "Least and greatest width over height of the crop.");

  [[nodiscard]] Stage stage() const override { return Stage::kZoom; }

  void apply(View& view, Random& random) const override {
    Crop& crop = view.crop;
    const auto width = static_cast<double>(crop.x.length), height = static_cast<double>(crop.y.length);
    const auto cut = [&](CropAxis& axis, int64_t length, bool centred) {
      const int64_t slack = axis.length - length, size = &axis == &crop.y ? view.canvas.height : view.canvas.width;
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

  [[nodiscard]] Stage stage() const override { return Stage::kShift; }

  void apply(View& view, Random& random) const override {
    for (const auto& [axis, size] :
         {std::pair(&view.crop.y, view.canvas.height), std::pair(&view.crop.x, view.canvas.width)}) {
      const int64_t most = padding.value_or(size / 8);
      axis->shift += random.below(2 * most + 1) - most;
    }
  }
};

struct Flip : AugmentStep {
  using AugmentStep::AugmentStep;

  Mirroring chances{scope()};

  [[nodiscard]] Stage stage() const override { return Stage::kAnyCrop; }

  void apply(View& view, Random& random) const override { chances.apply(view.crop.y, view.crop.x, random); }
};

std::vector<Kind<AugmentStep>> all_augment_steps() {
  using Step = Kind<AugmentStep>;
  std::vector steps{Step::of<RandomResizedCrop>("random_resized_crop"), Step::of<PaddedCrop>("padded_crop"),
                    Step::of<Flip>("flip")};
  for (const auto& more : {pixel_steps(), mixing_steps()}) steps.insert(steps.end(), more.begin(), more.end());
  return steps;
}

}  // namespace

Augmentation read_augmentation(const Scope& list) {
  using enum AugmentStep::Stage;
  static const std::vector kSteps = all_augment_steps();
  Augmentation steps;
  for (const Scope& item : list.items()) {
    auto step = read_kind(item, kSteps, "", "The step.");
    if (!step) continue;
    const AugmentStep::Stage stage = step->stage();
    if (stage == kZoom && has_stage(steps, kShift)) item.complain("random_resized_crop must come before padded_crop");
    if (stage < kPixels && has_stage(steps, kPixels))
      item.complain("crops and flips must come before the steps that change pixels");
    if (stage < kBatch && has_stage(steps, kBatch)) item.complain("mixup and cutmix must come last");
    steps.push_back(std::move(step));
  }
  return steps;
}

bool has_stage(const Augmentation& steps, AugmentStep::Stage stage) {
  return std::ranges::any_of(steps, [&](const auto& step) { return step->stage() == stage; });
}

View centre_view(const ImageFacts& image, Canvas canvas, double fraction) {
  const bool by_height = image.height * canvas.width <= image.width * canvas.height;
  const auto fitted = static_cast<int64_t>(static_cast<double>(by_height ? canvas.height : canvas.width) / fraction);
  const auto axis = [&](int64_t length, int64_t size) {
    const int64_t resized = fitted * length / (by_height ? image.height : image.width);
    // Half-way cases round to even, as in torchvision's CenterCrop.
    return CropAxis{0, length, resized, std::llrint(static_cast<double>(resized - size) / 2), 0};
  };
  return {canvas, {0, image.width, image.channels, axis(image.height, canvas.height), axis(image.width, canvas.width)}};
}

View augment(View view, const Augmentation& steps, int64_t seed, int64_t position) {
  for (int64_t i = 0; i < std::ssize(steps); ++i) {
    Random random(seed, Purpose::kAugment, {position, i});
    steps[i]->apply(view, random);
  }
  return view;
}

Tensor draw_mix(Canvas canvas, const Augmentation& steps, int64_t seed, int64_t position) {
  const int64_t choices = std::ranges::count(steps, AugmentStep::Stage::kBatch, &AugmentStep::stage);
  Random random(seed, Purpose::kMix, {position});
  const AugmentStep& step = *steps[std::ssize(steps) - choices + random.below(choices)];
  const auto [own_pixel, top, bottom, left, right, own_target] = step.mix(canvas, random);
  return at::tensor({own_pixel, top, bottom, left, right, own_target}, at::kDouble);
}

Tensor mix_images(const Tensor& images, const Tensor& mix) {
  const std::vector<Tensor> numbers = mix.type_as(images).unbind();
  const Tensor y = at::arange(images.size(2), images.options()).unsqueeze(1),
               x = at::arange(images.size(3), images.options());
  const Tensor outside = (y < numbers[1]) | (y >= numbers[2]) | (x < numbers[3]) | (x >= numbers[4]);
  const Tensor pixels = images.permute({0, 2, 3, 1});  // As they lie in memory.
  return at::lerp(pixels.roll(1, 0), pixels, (outside * numbers[0]).unsqueeze(2)).permute({0, 3, 1, 2});
}

}  // namespace lockstep
