#include "kernels/recolour.h"

#include <cmath>

namespace lockstep {
namespace {

/// Pixels are clamped to this before their logarithm is taken.
constexpr double kDarkest = 1e-6;

/// Reshapes [N, K] so that it broadcasts against images, as [N, K, 1, 1].
Tensor per_sample(const Tensor& numbers) { return numbers.reshape({numbers.size(0), -1, 1, 1}); }

Tensor fused_recolour(const Tensor& given, const Stains& stains, const Recolouring& numbers) {
  const Tensor images = given.contiguous();
  const Tensor to_stains = stains.to_stains.contiguous();
  Tensor out = at::empty_like(images);
  kernels::recolour({.count = static_cast<int>(images.size(0)),
                     .pixels = static_cast<int>(images.size(2) * images.size(3)),
                     .images = images.const_data_ptr<float>(),
                     .out = out.data_ptr<float>(),
                     .to_stains = to_stains.const_data_ptr<float>(),
                     .to_colours = stains.to_colours.const_data_ptr<float>(),
                     .stains = pointer_or_null<float>(numbers.stains),
                     .blends = pointer_or_null<float>(numbers.blends),
                     .hue = pointer_or_null<float>(numbers.hue),
                     .stride = (numbers.stains.defined() ? numbers.stains : numbers.blends).stride(0)},
                    stream_of(images));
  return out;
}

}  // namespace

Stains::Stains(at::Device device) {
  // The rows are the optical densities of haematoxylin, eosin and DAB in red, green and blue.
  const Tensor colours = at::tensor({0.65, 0.70, 0.29, 0.07, 0.99, 0.11, 0.27, 0.57, 0.78}, at::kDouble).view({3, 3});
  to_colours = (colours * std::log(kDarkest)).to(device, at::kFloat);
  to_stains = (at::linalg_inv(colours) / std::log(kDarkest)).to(device, at::kFloat);
}

Tensor Stains::operator()(const Tensor& images, const Tensor& scales, const Tensor& shifts) const {
  const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);

  const Tensor amounts = images.clamp_min(kDarkest).log().permute({0, 2, 3, 1}).matmul(to_stains.type_as(images));
  const Tensor changed = amounts * (1 + scales.reshape({-1, 1, 1, 3})) + shifts.reshape({-1, 1, 1, 3});
  return changed.matmul(to_colours.type_as(images)).exp().clamp_max(1).permute({0, 3, 1, 2});
}

Tensor blend_with_grey(const Tensor& images, const Tensor& numbers) {
  const std::vector<Tensor> rgb = images.split(1, 1);
  const std::vector<Tensor> shares = per_sample(numbers).split(1, 1);
  const Tensor grey = (0.2989 * rgb[0]).add(rgb[1], /*alpha=*/0.587).add(rgb[2], /*alpha=*/0.114);
  return at::addcmul(shares[1] * grey.mean(at::IntArrayRef{2, 3}, /*keepdim=*/true) + shares[2] * grey, shares[0],
                     images)
      .clamp(0, 1);
}

Tensor turn_hue(const Tensor& images, const Tensor& turns) {
  const std::vector<Tensor> rgb = images.split(1, 1);
  const Tensor value = images.amax(1, /*keepdim=*/true);
  const Tensor chroma = value - images.amin(1, /*keepdim=*/true);
  const Tensor unit = chroma.clamp_min(1e-12);

  // This is HSV's hue, in sixths of the circle.
  const Tensor sixths =
      at::where(value == rgb[0], (rgb[1] - rgb[2]) / unit,
                at::where(value == rgb[1], 2 + (rgb[2] - rgb[0]) / unit, 4 + (rgb[0] - rgb[1]) / unit));

  // Turn the hue and convert back to RGB, for which the three channels take the offsets 5, 3 and 1.
  const Tensor place =
      (sixths + 6 * per_sample(turns) + at::arange(5, 0, -2, images.options()).view({3, 1, 1})).remainder(6);
  return value - chroma * at::minimum(place, 4 - place).clamp(0, 1);
}

Tensor recolour(const Tensor& images, const Stains& stains, const Recolouring& numbers, Backend backend) {
  if (!numbers.stains.defined() && !numbers.blends.defined()) return images;
  if (backend == Backend::kKernel) return fused_recolour(images, stains, numbers);

  Tensor out = images;
  if (numbers.stains.defined()) {
    // The parts are the scales, the shifts and the flag that applies them.
    const std::vector<Tensor> parts = numbers.stains.split(3, 1);
    out = at::where(per_sample(parts[2]) > 0, stains(out, parts[0], parts[1]), out);
  }

  if (!numbers.blends.defined()) return out;

  constexpr int kBlendsBeforeHue = 3;
  int blends_done = 0;
  for (const Tensor& shares : numbers.blends.split(3, 1)) {
    if (blends_done == kBlendsBeforeHue) out = turn_hue(out, numbers.hue);
    out = blend_with_grey(out, shares);
    ++blends_done;
  }
  return out;
}

}  // namespace lockstep
