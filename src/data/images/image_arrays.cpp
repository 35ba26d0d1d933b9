#include "data/images/image_arrays.h"

#include <fmt/ranges.h>

#include <set>

#include "core/error.h"
#include "core/text.h"

namespace lockstep {
namespace {

/// [N, H, W], [N, H, W, C] or [N, C, H, W] with 1, 3 or 4 channels, as [N, H, W, C]. Undefined for other shapes.
Tensor as_plain_pictures(const Tensor& images) {
  if (images.dim() == 3) return images.unsqueeze(3);
  if (images.dim() != 4) return {};

  const auto is_channels = [&](int64_t axis) { return std::set<int64_t>{1, 3, 4}.contains(images.size(axis)); };
  if (is_channels(3)) return images;
  return is_channels(1) ? images.permute({0, 2, 3, 1}) : Tensor();
}

Tensor as_channels_last(const Tensor& images, const ImageReading& reading) {
  if (images.dim() < 3 || images.numel() == 0) {
    throw InputError("its shape is {}; images are [count, height, width], with or without an axis of channels",
                     images.sizes().vec());
  }

  if (const Tensor plain = as_plain_pictures(images); plain.defined() && reading.planes.is_empty()) {
    const bool has_alpha = plain.size(3) == 4 && (reading.legacy || is_plain_alpha(plain));
    return has_alpha ? plain.narrow(3, 0, 3) : plain;
  }

  // All images must have the same channels, so none of them may lose one for alpha.
  const std::string axes = guess_axes(images.sizes().slice(1), reading.planes);
  std::vector<Tensor> rows;
  for (const Tensor& image : images.unbind()) {
    Stack stack = stack_of_array(image, axes);
    rows.push_back(flatten_stack(stack, reading.planes));
  }
  return at::stack(rows);
}

void require_finite_images(const Tensor& images) {
  if (!images.is_floating_point()) return;
  const Tensor bad = images.isfinite().logical_not().flatten(1).any(1).nonzero();
  if (bad.numel() == 0) return;
  throw InputError("{} NaN or infinite values, the first in row {}", counted(bad.numel(), "image has", "images have"),
                   bad[0].item<int64_t>());
}

/// The bytes that `images` were made from, by a change of type, by a division by 255 or by widening to 16 bits. It is
/// undefined if they hold more than that.
Tensor as_original_bytes(const Tensor& images) {
  const Tensor values = images.to(at::kFloat);
  const double high = values.max().item<double>();
  if (values.min().item<double>() < 0) return {};

  double step = 1;
  if (images.is_floating_point() && high <= 1) step = 1.0 / 255;
  if (images.scalar_type() == at::kUInt16 && high > 255) step = 257;
  if (high > 255.001 * step) return {};

  const Tensor levels = values / step;
  const Tensor bytes = levels.round().to(at::kByte);
  return (levels - bytes).abs_().max().item<double>() < 1e-3 ? bytes.contiguous() : Tensor();
}

/// Reduces values in 0..255, in 16 bits or as floats in 0..1 to bytes.
ImageArray reduce_to_bytes(const Tensor& given, const ImageReading& reading) {
  const bool is_whole = at::isIntegralType(given.scalar_type(), /*includeBool=*/false);
  const bool is_16_bit = given.scalar_type() == at::kUInt16;
  Tensor images = given.to(at::kFloat);

  // The range of the values says how they map to bytes.
  const double low = images.min().item<double>();
  const double high = images.max().item<double>();
  const bool has_white_level = reading.white_level != kFullWhite && !reading.legacy;
  const bool is_deep = has_white_level ? is_16_bit || high > 255 : is_16_bit && high > 255;
  Depth depth;
  if (is_deep) {
    for (const Tensor& image : images.unbind()) depth.include(measure_depth(image.to(at::kInt)));
    images = to_bytes(images.clamp_min(0).to(at::kInt), reading.white_level);
  } else if (low < 0 || high > 255 || (!is_whole && high > 1 && high < 2)) {
    throw InputError(
        "its values run from {:.6g} to {:.6g}, and the model takes 8-bit images; save pixels in 0..255 or 0..1, or set "
        "data.white_level",
        low, high);
  } else if (!is_whole && high <= 1) {
    images = images * 255;
  }
  return {.pixels = images.round().to(at::kByte).contiguous(), .depth = depth};
}

ImageArray with_fitting_type(const Tensor& images, const IntensityConfig& intensity, const ImageReading& reading) {
  if (images.scalar_type() == at::kByte) return {.pixels = images.contiguous()};

  require_finite_images(images);
  if (intensity.is_8_bit()) return reduce_to_bytes(images, reading);

  const bool may_narrow = model_channels(images.size(3)) == 3 && intensity.may_narrow_arrays();
  const Tensor bytes = may_narrow ? as_original_bytes(images) : Tensor();
  return {.pixels = bytes.defined() ? bytes : images};
}

}  // namespace

ImageArray as_images(const Array& array, const IntensityConfig& intensity, bool legacy) {
  if (!array.numbers.defined()) throw InputError("it holds text, not images");
  const ImageReading reading = intensity.reading(legacy);
  ImageArray images = with_fitting_type(as_channels_last(array.numbers, reading), intensity, reading);

  images.identities.resize(images.pixels.size(0));
  for (int64_t row = 0; !reading.planes.is_empty() && row < images.pixels.size(0); ++row)
    images.identities[row] = identify_planes(array.numbers[row], reading);
  return images;
}

}  // namespace lockstep
