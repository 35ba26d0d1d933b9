#include "data/images/image_traits.h"

#include <fmt/ranges.h>

#include "core/error.h"
#include "core/hash.h"

namespace lockstep {

ImageTraits traits_of(const RawImage& image) {
  const Tensor& pixels = image.pixels;
  ImageTraits traits{.channels = pixels.size(2)};
  if (!image.channel_names.empty()) traits.names = hash_bytes(fmt::to_string(fmt::join(image.channel_names, "\n")));
  if (pixels.scalar_type() == at::kByte) return traits;

  const bool is_float = pixels.is_floating_point();
  if (is_float && !pixels.to(at::kFloat).isfinite().all().item<bool>())
    throw InputError("it has NaN or infinite values; replace them with a number, such as that of the background");

  traits.type = is_float ? ImageTraits::Type::kFloats : ImageTraits::Type::kIntegers;
  traits.holds_bytes = image.is_array && (!is_float || pixels.equal(pixels.round()));
  for (const Tensor& channel : pixels.unbind(2)) {
    const ValueRange range = measure_range(channel);
    traits.span = std::max(traits.span, range.high - range.low);
    traits.holds_bytes = traits.holds_bytes && range.least >= 0 && range.most <= 255;
  }

  // Floats that are all 0 or 1 may be meant from 0 to 1.
  if (is_float && pixels.max().item<double>() == 1) traits.holds_bytes = false;
  if (!image.is_array && model_channels(traits.channels) == 3) traits.depth = measure_depth(pixels);
  return traits;
}

}  // namespace lockstep
