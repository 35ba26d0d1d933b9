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

Depth measure_depth(const Tensor& pixels) {
  constexpr int64_t kPixelsPerHotPixel = 2000;
  const bool is_float = pixels.is_floating_point();
  const Tensor values = is_float ? pixels.clamp(0, 1).mul(kFullWhite).to(at::kInt) : pixels.to(at::kInt);

  Depth depth;
  for (const Tensor& channel : values.unbind(2)) {
    const Tensor copy = channel.flatten().clone();
    const std::span all(copy.data_ptr<int32_t>(), copy.numel());
    const auto [least, most] = std::ranges::minmax(all);

    // A few values at either end may come from faulty pixels of the sensor.
    const int64_t count = std::ssize(all);
    const int64_t outliers = std::min((count - 1) / 2, 1 + count / kPixelsPerHotPixel);
    const auto value_of_rank = [&](int64_t rank) {
      std::ranges::nth_element(all, all.begin() + rank);
      return all[rank];
    };
    const int32_t low = value_of_rank(outliers);
    const int32_t high = value_of_rank(count - 1 - outliers);

    depth.include(
        {.peak = is_float ? 0 : most, .top = is_float ? 0 : high, .span = high - low, .full_span = most - least});
  }
  return depth;
}

Tensor to_bytes(const Tensor& pixels, int64_t white_level) {
  if (pixels.scalar_type() == at::kByte) return pixels;
  if (!pixels.is_floating_point()) {
    return pixels.to(at::kFloat).div_(static_cast<double>(white_level) / 255).round_().clamp_max_(255).to(at::kByte);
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
