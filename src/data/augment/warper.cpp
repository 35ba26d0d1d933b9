#include "data/augment/warper.h"

#include <cmath>
#include <cstring>

#include "data/augment/steps.h"
#include "data/augment/transforms.h"

namespace lockstep {
namespace {

constexpr int64_t kBlurRadius = 7;

/// The columns of `warps` that hold one member of `Warp`, by its offset and size in bytes.
Tensor warp_member(const Tensor& warps, size_t offset, size_t size = sizeof(float)) {
  return warps.narrow(1, static_cast<int64_t>(offset / sizeof(float)), static_cast<int64_t>(size / sizeof(float)));
}

Tensor warp_matrices(const Tensor& warps, size_t offset) {
  return warp_member(warps, offset, sizeof(AffineMatrix)).reshape({-1, 2, 3});
}

Tensor noise_starts(const Tensor& warps, int64_t which) {
  return warp_member(warps, offsetof(Warp, noise_starts), sizeof(Warp::noise_starts)).select(1, which);
}

/// Changes the brightness and the contrast of each channel by itself. Measured channels have no saturation or hue, so
/// the weight that a blend gives to a pixel's grey goes to the pixel.
Tensor jitter_channels(Tensor images, const Tensor& blends) {
  for (const Tensor& blend : blends.split(3, 1)) {
    const std::vector<Tensor> shares = blend.reshape({-1, 3, 1, 1}).split(1, 1);
    images =
        at::addcmul(shares[1] * images.mean(at::IntArrayRef{2, 3}, /*keepdim=*/true), shares[0] + shares[2], images);
  }
  return images;
}

}  // namespace

std::array<float, 6> draw_stains(Random& random, double strength) {
  std::array<float, 6> numbers{};
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers.at(i) = static_cast<float>(random.uniform(-strength, strength)) * (i < 3 ? 0.05F : 0.03F);
  return numbers;
}

Warper::Warper(const Augmentation& steps, int64_t side, int64_t seed, at::Device device, Pixels pixels)
    : steps_(steps),
      settings_(steps.warp_settings()),
      side_(std::min(side, settings_.crop_size.value_or(side))),
      pixels_(pixels),
      stains_(device) {
  if (pixels.channels != 3) {
    AugmentSteps colourless = mask_steps();
    std::erase_if(colourless, [](const Kind<AugmentStep>& step) { return step.name == "hed"; });
    steps.require_only(colourless,
                       fmt::format("this step is for stained RGB images, and these have {} channels", pixels.channels));
  }
  if (settings_.elastic && std::llround(4 * settings_.elastic->sigma) >= side_)
    settings_.elastic->sigma_option.refuse(fmt::format("it must be under a quarter of the tile's {} pixels", side_));

  std::vector<float> noise(kNoiseStarts + std::max<int64_t>(3, pixels.channels) * side_ * side_);
  Random random(seed, Purpose::kAugment);
  for (float& value : noise) value = static_cast<float>(random.uniform(-1, 1));
  noise_ = at::tensor(noise).to(device);
}

Tensor Warper::as_tensor(const std::vector<Warp>& warps) {
  Tensor table = at::empty({std::ssize(warps), sizeof(Warp) / sizeof(float)}, at::kFloat);
  std::memcpy(table.data_ptr(), warps.data(), table.nbytes());
  return table;
}

void Warper::apply(Tensor& images, Tensor& masks, const Tensor& warps) const {
  if (steps_.empty()) return;

  const Tensor sources = sources_of_pixels(images, warps);
  images = warp(images, sources, /*nearest=*/false);
  masks = warp(masks, sources, /*nearest=*/true);
  images = change_colours(images, warps);
}

/// [N, S, S, 2]: where each pixel comes from.
Tensor Warper::sources_of_pixels(const Tensor& images, const Tensor& warps) const {
  Tensor sources = affine_sources(warp_matrices(warps, offsetof(Warp, matrix)), images.size(2), images.size(3));
  if (!settings_.elastic) return sources;

  const Tensor noise = noise_like(images, /*channels=*/2, noise_starts(warps, 0));
  const Tensor moves = elastic_displacement(noise, settings_.elastic->sigma, settings_.elastic->alpha);
  sources += moves.matmul(warp_matrices(warps, offsetof(Warp, elastic)).narrow(2, 0, 2).transpose(1, 2).unsqueeze(1));
  return sources;
}

Tensor Warper::change_colours(Tensor images, const Tensor& warps) const {
  Recolouring colours;
  if (steps_.has("hed")) colours.stains = warp_member(warps, offsetof(Warp, stains), sizeof(Warp::stains));
  if (steps_.has("color_jitter") && pixels_.is_8_bit) {
    colours.blends = warp_member(warps, offsetof(Warp, blends), sizeof(Warp::blends));
    colours.hue = warp_member(warps, offsetof(Warp, hue));
  }
  images = recolour(images, stains_, colours, kernel_or_twin(Kernel::kRecolour, images));
  if (steps_.has("color_jitter") && !pixels_.is_8_bit)
    images = jitter_channels(images, warp_member(warps, offsetof(Warp, blends), sizeof(Warp::blends)));

  if (steps_.has("noise")) {
    const Tensor amounts = warp_member(warps, offsetof(Warp, noise)).reshape({-1, 1, 1, 1});
    images = images + amounts * noise_like(images, pixels_.channels, noise_starts(warps, 1));
  }
  if (steps_.has("blur"))
    images = gaussian_blur(images, warp_member(warps, offsetof(Warp, blur)).flatten(), kBlurRadius);
  return pixels_.is_8_bit ? images.clamp(0, 1) : images;
}

Tensor Warper::noise_like(const Tensor& like, int64_t channels, const Tensor& starts) const {
  const Tensor first = starts.to(at::kLong).unsqueeze(1);
  return noise_.take(first + at::arange(channels * like.size(2) * like.size(3), first.options()))
      .view({-1, channels, like.size(2), like.size(3)});
}

}  // namespace lockstep
