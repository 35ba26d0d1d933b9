// The operations of retouch_program.h in ATen, on whole batches [N, H, W, channels] of floats with white at 255. They
// are the twin of `retouch_images`, and serve images that are not 8-bit.
#include "kernels/recolour.h"
#include "kernels/retouch.h"

namespace lockstep {
namespace {

/// The members of `Retouch`, each as [N, 1, 1, 1].
struct RetouchNumbers {
  Tensor kind, a, b, c, d, e, f;
};

Tensor to_levels(const Tensor& values) { return values.clamp(0, 255).floor(); }

Tensor greys_of(const Tensor& images) {
  if (images.size(3) != 3) return images;  // Other channels have no common grey, so each stands for itself.
  const std::vector<Tensor> rgb = images.split(1, 3);
  return 0.2989 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2];
}

Tensor rows_of(const Tensor& images) { return at::arange(images.size(1), images.options()).view({-1, 1, 1}); }
Tensor columns_of(const Tensor& images) { return at::arange(images.size(2), images.options()).view({-1, 1}); }

/// The result has `start` added.
Tensor warped(const Tensor& images, const RetouchNumbers& op, double start) {
  const Tensor x = columns_of(images);
  const Tensor y = rows_of(images);
  const Tensor from_x = op.a * x + op.b * y + op.c;
  const Tensor from_y = op.d * x + op.e * y + op.f;
  const int64_t height = images.size(1);
  const int64_t width = images.size(2);

  Tensor sum = at::full_like(images, start);
  for (const Tensor& row : {from_y.floor(), from_y.floor() + 1}) {
    for (const Tensor& column : {from_x.floor(), from_x.floor() + 1}) {
      const Tensor inside = (row >= 0) & (row < height) & (column >= 0) & (column < width);
      const Tensor places = (row.to(at::kLong) * width + column.to(at::kLong)) * inside;
      const Tensor pixels = images.flatten(1, 2).gather(1, places.flatten(1, 2).expand({-1, -1, images.size(3)}));
      sum += (1 - (from_y - row).abs()) * (1 - (from_x - column).abs()) * inside * pixels.view(images.sizes());
    }
  }
  return sum;
}

Tensor erased(const Tensor& images, const RetouchNumbers& op) {
  const Tensor x = columns_of(images);
  const Tensor y = rows_of(images);
  return images.masked_fill((y >= op.a) & (y < op.b) & (x >= op.c) & (x < op.d), 0);
}

Tensor smoothed(const Tensor& images) {
  const Tensor x = columns_of(images);
  const Tensor y = rows_of(images);
  const Tensor around = at::avg_pool2d(images.permute({0, 3, 1, 2}), /*kernel_size=*/3, /*stride=*/1, /*padding=*/1,
                                       /*ceil_mode=*/false, /*count_include_pad=*/true, /*divisor_override=*/1);
  const Tensor border = (x == 0) | (y == 0) | (x == images.size(2) - 1) | (y == images.size(1) - 1);
  return at::where(border, images, (around.permute({0, 2, 3, 1}) + 4 * images) / 13);
}

Tensor autocontrasted(const Tensor& images) {
  const Tensor low = images.amin({1, 2}, /*keepdim=*/true);
  const Tensor range = images.amax({1, 2}, /*keepdim=*/true) - low;
  return at::where(range == 0, images, (images - low) * (range.reciprocal() * 255));
}

Tensor equalised(const Tensor& images) {
  const Tensor levels = to_levels(images).flatten(1, 2).to(at::kLong);
  const Tensor counts =
      levels.new_zeros({images.size(0), 256, images.size(3)}).scatter_add_(1, levels, at::ones_like(levels));
  const Tensor step = (levels.size(1) - counts.gather(1, levels.amax(1, /*keepdim=*/true))).floor_divide(255);
  const Tensor table = (counts.cumsum(1) - counts + step.floor_divide(2)).floor_divide(step.clamp_min(1));
  return at::where(step == 0, levels, table.clamp_max(255).gather(1, levels)).view(images.sizes()).type_as(images);
}

/// What one operation makes of all images. With `whole`, the values are whole numbers from 0 to 255, and stay so.
Tensor touched(Touch touch, const Tensor& images, const RetouchNumbers& op, bool whole) {
  const auto finish = [&](const Tensor& values) { return whole ? to_levels(values) : values; };
  const auto blend_with = [&](const Tensor& plain) { return finish(op.a * images + (1 - op.a) * plain); };
  const double half = whole ? 0.5 : 0;  // With this added, `finish` rounds to the nearest.

  switch (touch) {
    case Touch::kWarp:
      return finish(warped(images, op, half));
    case Touch::kErase:
      return erased(images, op);
    case Touch::kSaturation:
      return blend_with(finish(greys_of(images)));
    case Touch::kSharpness:
      return blend_with(whole ? smoothed(images).round() : smoothed(images));
    case Touch::kBrightness:
      return finish(op.a * images);
    case Touch::kContrast:
      return blend_with(finish(greys_of(images)).mean({1, 2}, /*keepdim=*/true));
    case Touch::kHue:
      if (images.size(3) != 3) return images;
      return finish(turn_hue(images.permute({0, 3, 1, 2}), op.a).permute({0, 2, 3, 1}) + half);
    case Touch::kPosterize: {
      const Tensor lowest_bit = (8 - op.a).exp2().round();
      return (images / lowest_bit).floor() * lowest_bit;
    }
    case Touch::kSolarize:
      return at::where(images >= op.a, 255 - images, images);
    case Touch::kAutocontrast:
      return finish(autocontrasted(images));
    case Touch::kEqualize:
      return equalised(images);
    default:
      return images;
  }
}

/// At each step of the programs every operation is computed, and each image selects the result of its own.
Tensor run_programs(Tensor images, const Tensor& table, const std::set<Touch>& touches, bool whole) {
  for (const Tensor& operations : table.unbind(1)) {
    const std::vector<Tensor> n = operations.reshape({-1, 1, 1, 1, kRetouchFields}).unbind(4);
    const RetouchNumbers op{n[0], n[1], n[2], n[3], n[4], n[5], n[6]};

    const Tensor before = images;
    for (const Touch touch : touches)
      images = at::where(op.kind == static_cast<int>(touch), touched(touch, before, op, whole), images);
  }
  return images;
}

}  // namespace

Tensor plain_retouch_images(const Tensor& images, const Tensor& table) {
  using enum Touch;
  const std::set all{kWarp, kErase,     kSaturation, kSharpness,    kBrightness, kContrast,
                     kHue,  kPosterize, kSolarize,   kAutocontrast, kEqualize};
  return run_programs(images.to(at::kFloat), table, all, /*whole=*/true).to(at::kByte).contiguous();
}

Tensor retouch_floats(const Tensor& images, const Tensor& table, const std::set<Touch>& touches) {
  return (run_programs(255 * images, table, touches, /*whole=*/false) / 255).contiguous();
}

}  // namespace lockstep
