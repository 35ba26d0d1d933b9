#include "tasks/nuclei/data/transforms.h"

#include <cmath>

namespace lockstep::nuclei {
namespace {

constexpr double kDarkest = 1e-6;

Tensor per_sample(const Tensor& numbers) { return numbers.reshape({numbers.size(0), -1, 1, 1}); }

}  // namespace

Tensor affine_sources(const Tensor& matrices, int64_t height, int64_t width) {
  const auto centres = [&](int64_t side) { return (2 * at::arange(side, matrices.options()) + 1) / side - 1; };
  const std::vector<Tensor> columns = matrices.view({-1, 1, 1, 2, 3}).unbind(4);
  return columns[0] * centres(width).view({-1, 1}) + columns[1] * centres(height).view({-1, 1, 1}) + columns[2];
}

Tensor warp(const Tensor& maps, const Tensor& sources, bool nearest) {
  return at::grid_sampler_2d(maps, sources, nearest ? 1 : 0, /*padding_mode=*/0, /*align_corners=*/false);
}

Tensor gaussian_blur(const Tensor& maps, const Tensor& sigmas, int64_t radius) {
  const Tensor bell =
      ((at::arange(-radius, radius + 1, maps.options()) / sigmas.unsqueeze(1)).square() / -2).softmax(1);
  const Tensor taps = bell.unsqueeze(1).expand({-1, maps.size(1), -1}).reshape({-1, 1, 1, bell.size(1)});
  Tensor x = at::reflection_pad2d(maps.flatten(0, 1).unsqueeze(0), {radius, radius, radius, radius});
  for (const Tensor& kernel : {taps, taps.transpose(2, 3)})
    x = at::conv2d(x, kernel, {}, 1, at::IntArrayRef{0}, 1, taps.size(0));
  return x.reshape_as(maps);
}

Tensor elastic_displacement(const Tensor& noise, double sigma, const std::array<double, 2>& alpha) {
  const Tensor smooth = gaussian_blur(noise, noise.new_full(noise.size(0), sigma), std::llround(4 * sigma));
  return at::stack({smooth.select(1, 0) * (alpha[0] / static_cast<double>(noise.size(3))),
                    smooth.select(1, 1) * (alpha[1] / static_cast<double>(noise.size(2)))},
                   3);
}

Stains::Stains(at::Device device) {
  const Tensor colours = at::tensor({0.65, 0.70, 0.29, 0.07, 0.99, 0.11, 0.27, 0.57, 0.78}, at::kDouble).view({3, 3});
  to_colours_ = (colours * std::log(kDarkest)).to(device, at::kFloat);
  to_stains_ = (at::linalg_inv(colours) / std::log(kDarkest)).to(device, at::kFloat);
}

Tensor Stains::operator()(const Tensor& images, const Tensor& scales, const Tensor& shifts) const {
  const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
  const Tensor amounts = images.clamp_min(kDarkest).log().permute({0, 2, 3, 1}).matmul(to_stains_);
  const Tensor changed = amounts * (1 + scales.reshape({-1, 1, 1, 3})) + shifts.reshape({-1, 1, 1, 3});
  return changed.matmul(to_colours_).exp().clamp_max(1).permute({0, 3, 1, 2});
}

Tensor blend_with_grey(const Tensor& images, const Tensor& numbers) {
  const std::vector<Tensor> rgb = images.split(1, 1), shares = per_sample(numbers).split(1, 1);
  const Tensor grey = (0.2989 * rgb[0]).add(rgb[1], 0.587).add(rgb[2], 0.114);
  return at::addcmul(shares[1] * grey.mean(at::IntArrayRef{2, 3}, true) + shares[2] * grey, shares[0], images)
      .clamp(0, 1);
}

Tensor turn_hue(const Tensor& images, const Tensor& turns) {
  const std::vector<Tensor> rgb = images.split(1, 1);
  const Tensor value = images.amax(1, true), chroma = value - images.amin(1, true), unit = chroma.clamp_min(1e-12);
  const Tensor sixths =
      at::where(value == rgb[0], (rgb[1] - rgb[2]) / unit,
                at::where(value == rgb[1], 2 + (rgb[2] - rgb[0]) / unit, 4 + (rgb[0] - rgb[1]) / unit));
  const Tensor place =
      (sixths + 6 * per_sample(turns) + at::arange(5, 0, -2, images.options()).view({3, 1, 1})).remainder(6);
  return value - chroma * at::minimum(place, 4 - place).clamp(0, 1);
}

}  // namespace lockstep::nuclei
