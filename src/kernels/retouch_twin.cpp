// The ATen twin of `retouch_images`: the operations of retouch_program.h on whole batches. Images are floats [N, H, W,
// 3] that hold whole numbers from 0 to 255.
#include "kernels/recolour.h"
#include "kernels/retouch.h"

namespace lockstep {
namespace {

/// The members of `Retouch`, each as [N, 1, 1, 1].
struct RetouchNumbers {
  Tensor kind, a, b, c, d, e, f;
};

Tensor to_levels(const Tensor& values) { return values.clamp(0, 255).floor(); }

Tensor blended(const Tensor& images, const Tensor& plain, const Tensor& share) {
  return to_levels(share * images + (1 - share) * plain);
}

Tensor greys_of(const Tensor& images) {
  const std::vector<Tensor> rgb = images.split(1, 3);
  return to_levels(0.2989 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2]);
}

Tensor rows_of(const Tensor& images) { return at::arange(images.size(1), images.options()).view({-1, 1, 1}); }
Tensor columns_of(const Tensor& images) { return at::arange(images.size(2), images.options()).view({-1, 1}); }

Tensor warped(const Tensor& images, const RetouchNumbers& op) {
  const Tensor x = columns_of(images);
  const Tensor y = rows_of(images);
  const Tensor from_x = op.a * x + op.b * y + op.c;
  const Tensor from_y = op.d * x + op.e * y + op.f;
  const int64_t height = images.size(1);
  const int64_t width = images.size(2);

  Tensor sum = at::full_like(images, 0.5);  // Starting from one half makes `to_levels` round to the nearest.
  for (const Tensor& row : {from_y.floor(), from_y.floor() + 1}) {
    for (const Tensor& column : {from_x.floor(), from_x.floor() + 1}) {
      const Tensor inside = (row >= 0) & (row < height) & (column >= 0) & (column < width);
      const Tensor places = (row.to(at::kLong) * width + column.to(at::kLong)) * inside;
      const Tensor pixels = images.flatten(1, 2).gather(1, places.flatten(1, 2).expand({-1, -1, 3}));
      sum += (1 - (from_y - row).abs()) * (1 - (from_x - column).abs()) * inside * pixels.view(images.sizes());
    }
  }
  return to_levels(sum);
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
  return at::where(border, images, ((around.permute({0, 2, 3, 1}) + 4 * images) / 13).round());
}

Tensor autocontrasted(const Tensor& images) {
  const Tensor low = images.amin({1, 2}, /*keepdim=*/true);
  const Tensor range = images.amax({1, 2}, /*keepdim=*/true) - low;
  return at::where(range == 0, images, to_levels((images - low) * (range.reciprocal() * 255)));
}

Tensor equalised(const Tensor& images) {
  const Tensor levels = images.flatten(1, 2).to(at::kLong);
  const Tensor counts = levels.new_zeros({images.size(0), 256, 3}).scatter_add_(1, levels, at::ones_like(levels));
  const Tensor step = (levels.size(1) - counts.gather(1, levels.amax(1, /*keepdim=*/true))).floor_divide(255);
  const Tensor table = (counts.cumsum(1) - counts + step.floor_divide(2)).floor_divide(step.clamp_min(1));
  return at::where(step == 0, levels, table.clamp_max(255).gather(1, levels)).view(images.sizes()).type_as(images);
}

/// Runs one step of all programs. It computes every operation, and each image selects the result of its own.
Tensor retouched(const Tensor& images, const RetouchNumbers& op) {
  Tensor out = images;
  const auto select = [&](Touch touch, const Tensor& result) {
    out = at::where(op.kind == static_cast<int>(touch), result, out);
  };

  const Tensor greys = greys_of(images);
  const Tensor lowest_bit = (8 - op.a).exp2().round();

  select(Touch::kWarp, warped(images, op));
  select(Touch::kErase, erased(images, op));
  select(Touch::kSaturation, blended(images, greys, op.a));
  select(Touch::kSharpness, blended(images, smoothed(images), op.a));
  select(Touch::kBrightness, to_levels(op.a * images));
  select(Touch::kContrast, blended(images, greys.mean({1, 2}, /*keepdim=*/true), op.a));
  select(Touch::kHue, to_levels(turn_hue(images.permute({0, 3, 1, 2}), op.a).permute({0, 2, 3, 1}) + 0.5));
  select(Touch::kPosterize, (images / lowest_bit).floor() * lowest_bit);
  select(Touch::kSolarize, at::where(images >= op.a, 255 - images, images));
  select(Touch::kAutocontrast, autocontrasted(images));
  select(Touch::kEqualize, equalised(images));
  return out;
}

}  // namespace

Tensor plain_retouch_images(const Tensor& images, const Tensor& table) {
  Tensor levels = images.to(at::kFloat);
  for (const Tensor& operations : table.unbind(1)) {
    const std::vector<Tensor> n = operations.reshape({-1, 1, 1, 1, kRetouchFields}).unbind(4);
    levels = retouched(levels, {n[0], n[1], n[2], n[3], n[4], n[5], n[6]});
  }
  return levels.to(at::kByte).contiguous();
}

}  // namespace lockstep
