#include "formats/image/depth.h"

#include <algorithm>
#include <span>

#include "core/error.h"

namespace lockstep {

void Depth::include(const Depth& other) {
  peak = std::max(peak, other.peak);
  top = std::max(top, other.top);
  span = std::max(span, other.span);
  full_span = std::max(full_span, other.full_span);
}

ValueRange measure_range(const Tensor& channel) {
  constexpr int64_t kPixelsPerHotPixel = 2000;
  const Tensor copy = channel.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true).flatten().contiguous();
  const std::span all(copy.data_ptr<float>(), copy.numel());
  const auto [least, most] = std::ranges::minmax(all);

  // A few values at either end may come from faulty pixels of the sensor.
  const int64_t count = std::ssize(all);
  const int64_t outliers = std::min((count - 1) / 2, 1 + count / kPixelsPerHotPixel);
  const auto value_of_rank = [&](int64_t rank) {
    std::ranges::nth_element(all, all.begin() + rank);
    return all[rank];
  };
  return {.least = least, .low = value_of_rank(outliers), .high = value_of_rank(count - 1 - outliers), .most = most};
}

Depth measure_depth(const Tensor& pixels) {
  const bool is_float = pixels.is_floating_point();
  const Tensor values =
      is_float ? pixels.clamp(0, 1).mul(kFullWhite).to(at::kInt) : pixels.to(at::kInt).clamp(0, kFullWhite);
  const auto whole = [](float value) { return static_cast<int32_t>(value); };

  Depth depth;
  for (const Tensor& channel : values.unbind(2)) {
    const auto [least, low, high, most] = measure_range(channel);
    depth.include({.peak = is_float ? 0 : whole(most),
                   .top = is_float ? 0 : whole(high),
                   .span = whole(high - low),
                   .full_span = whole(most - least)});
  }
  return depth;
}

Tensor to_bytes(const Tensor& pixels, int64_t white_level) {
  if (pixels.scalar_type() == at::kByte) return pixels;
  if (!pixels.is_floating_point()) {
    const Tensor values = pixels.to(at::kFloat);
    if (const auto low = values.min().item<double>(); low < 0)
      throw InputError("it has values down to {}, and this model takes 8-bit images, in which black is 0", low);
    return values.div_(static_cast<double>(white_level) / 255).round_().clamp_max_(255).to(at::kByte);
  }

  constexpr double kOvershoot = 0.05;  // Resampling can leave values a little outside 0..1.
  const auto low = pixels.min().item<double>();
  const auto high = pixels.max().item<double>();
  if (std::isnan(low) || low < -kOvershoot || high > 1 + kOvershoot) {
    throw InputError("its float values run from {:.4g} to {:.4g}; scale them to 0..1", low, high);
  }
  return pixels.clamp(0, 1).mul_(255).round_().to(at::kByte);
}

}  // namespace lockstep
