#include "data/augment/transforms.h"

#include <cmath>

namespace lockstep {

Tensor affine_sources(const Tensor& matrices, int64_t height, int64_t width) {
  const auto centres = [&](int64_t side) { return (2 * at::arange(side, matrices.options()) + 1) / side - 1; };
  const std::vector<Tensor> columns = matrices.view({-1, 1, 1, 2, 3}).unbind(4);
  const Tensor across = centres(width);
  const Tensor down = height == width ? across : centres(height);
  return columns[0] * across.view({-1, 1}) + columns[1] * down.view({-1, 1, 1}) + columns[2];
}

Tensor warp(const Tensor& maps, const Tensor& sources, bool nearest) {
  return at::grid_sampler_2d(maps, sources, nearest ? 1 : 0, /*padding_mode=*/0, /*align_corners=*/false);
}

Tensor gaussian_blur(const Tensor& maps, const Tensor& sigmas, int64_t radius) {
  const Tensor bell =
      ((at::arange(-radius, radius + 1, maps.options()) / sigmas.unsqueeze(1)).square() / -2).softmax(1);
  const Tensor taps = bell.unsqueeze(1).expand({-1, maps.size(1), -1}).reshape({-1, 1, 1, bell.size(1)});

  // Each channel of each sample is a group of its own, since it has its own taps.
  Tensor x = at::reflection_pad2d(maps.flatten(0, 1).unsqueeze(0), {radius, radius, radius, radius});
  for (const Tensor& kernel : {taps, taps.transpose(2, 3)})
    x = at::conv2d(x, kernel, /*bias=*/{}, /*stride=*/1, /*padding=*/at::IntArrayRef{0}, /*dilation=*/1,
                   /*groups=*/taps.size(0));
  return x.reshape_as(maps);
}

Tensor elastic_displacement(const Tensor& noise, double sigma, const std::array<double, 2>& alpha) {
  const Tensor smooth = gaussian_blur(noise, noise.new_full(noise.size(0), sigma), std::llround(4 * sigma));
  return at::stack({smooth.select(1, 0) * (alpha[0] / static_cast<double>(noise.size(3))),
                    smooth.select(1, 1) * (alpha[1] / static_cast<double>(noise.size(2)))},
                   3);
}

}  // namespace lockstep
