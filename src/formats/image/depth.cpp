#include "formats/image/depth.h"

#include <algorithm>
#include <span>

#include "core/error.h"

namespace lockstep {

void Depth::include(const Depth& other) {
  for (const auto member : {&Depth::peak, &Depth::top, &Depth::span, &Depth::full_span})
    this->*member = std::max(this->*member, other.*member);
}

Depth measure_depth(const Tensor& pixels) {
  constexpr int64_t kPixelsForOneHot = 2000;
  const bool is_float = pixels.is_floating_point();
  const Tensor values = is_float ? pixels.clamp(0, 1).mul(kFullWhite).to(at::kInt) : pixels.to(at::kInt);

  Depth depth;
  for (const Tensor& channel : values.unbind(2)) {
    const Tensor copy = channel.flatten().clone();
    const std::span all(copy.data_ptr<int32_t>(), copy.numel());
    const auto [least, most] = std::ranges::minmax(all);

    const int64_t count = std::ssize(all), hot = std::min((count - 1) / 2, 1 + count / kPixelsForOneHot);
    const auto ranked = [&](int64_t place) {
      std::ranges::nth_element(all, all.begin() + place);
      return all[place];
    };
    const int32_t low = ranked(hot), high = ranked(count - 1 - hot);
    depth.include({is_float ? 0 : most, is_float ? 0 : high, high - low, most - least});
  }
  return depth;
}

Tensor to_bytes(const Tensor& pixels, int64_t white_level) {
  if (pixels.scalar_type() == at::kByte) return pixels;
  if (!pixels.is_floating_point())
    return pixels.to(at::kFloat).div_(static_cast<double>(white_level) / 255).round_().clamp_max_(255).to(at::kByte);

  const double low = pixels.min().item<double>(), high = pixels.max().item<double>();
  constexpr double kOvershoot = 0.05;  // Resampling leaves a little.
  if (std::isnan(low) || low < -kOvershoot || high > 1 + kOvershoot)
    throw InputError("its float values run from {:.4g} to {:.4g}; scale them to 0..1", low, high);
  return pixels.clamp(0, 1).mul_(255).round_().to(at::kByte);
}

}  // namespace lockstep
