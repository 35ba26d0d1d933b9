#include "data/images/scaling.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/random.h"
#include "core/threads.h"

namespace lockstep {
namespace {

/// `count` rows of `pixels` [N, channels], one from each of so many equal stretches. A fixed stride could fall on a few
/// columns of the image.
Tensor spread_rows(const Tensor& pixels, int64_t count) {
  const int64_t all = pixels.size(0);
  if (all <= count) return pixels;

  Random random(/*seed=*/0, Purpose::kAugment);
  std::vector<int64_t> rows(count);
  for (int64_t i = 0; i < count; ++i) rows[i] = i * all / count + random.below(all / count);
  return pixels.index_select(0, at::tensor(rows));
}

double percentile_of(std::span<float> values, double percentile) {
  const double place = percentile / 100 * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<ptrdiff_t>(place);
  std::ranges::nth_element(values, below);
  if (below + 1 == values.end()) return *below;
  return std::lerp(double{*below}, double{*std::min_element(below + 1, values.end())}, place - std::floor(place));
}

/// Calls `finish` with each value's place between its channel's levels.
template <class Finish>
Tensor scale_each_value(const Tensor& pixels, const Levels& levels, const Finish& finish) {
  const int64_t channels = pixels.size(-1);
  std::vector<double> black(channels), gain(channels);
  for (int64_t c = 0; c < channels; ++c) {
    black[c] = levels.black[levels.black.size() == 1 ? 0 : c];
    gain[c] = 1 / (levels.white[levels.white.size() == 1 ? 0 : c] - black[c]);
  }

  // This is a plain loop because ATen's logarithm has other last bits on other numbers of threads.
  Tensor scaled = pixels.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true, at::MemoryFormat::Contiguous);
  auto* value = scaled.data_ptr<float>();
  for (const float* end = value + scaled.numel(); value != end;) {
    for (int64_t c = 0; c < channels; ++c, ++value) *value = static_cast<float>(finish((*value - black[c]) * gain[c]));
  }
  return scaled;
}

}  // namespace

Tensor sample_pixels(int64_t images, const std::function<Tensor(int64_t)>& read, int64_t threads) {
  constexpr int64_t kMostImages = 256;
  constexpr int64_t kMostValues = 1 << 22;
  const int64_t taken = std::min(images, kMostImages);

  std::vector<Tensor> parts(taken);
  parallel_each(taken, threads, [&](int64_t i) {
    const Tensor pixels = read(i * images / taken).flatten(0, 1);
    parts[i] = spread_rows(pixels, kMostValues / taken / std::max<int64_t>(3, pixels.size(1))).to(at::kFloat);
  });

  const int64_t channels = std::ranges::max(parts, {}, [](const Tensor& part) { return part.size(1); }).size(1);
  for (Tensor& part : parts) part = part.expand({-1, channels});
  return at::cat(parts);
}

Levels levels_at_percentiles(const Tensor& pixels, Pair percentiles) {
  Levels levels;
  for (const Tensor& channel : pixels.unbind(-1)) {
    const Tensor copy = channel.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true, at::MemoryFormat::Contiguous);
    const std::span values(copy.data_ptr<float>(), copy.numel());

    Pair ends{percentile_of(values, percentiles[0]), percentile_of(values, percentiles[1])};
    if (ends[0] == ends[1]) ends = {std::ranges::min(values), std::ranges::max(values)};
    if (ends[0] == ends[1]) ends[1] += std::max(1.0, std::abs(ends[0]));
    levels.black.push_back(ends[0]);
    levels.white.push_back(ends[1]);
  }
  return levels;
}

Tensor scale_to_window(const Tensor& pixels, const Levels& levels) {
  return scale_each_value(pixels, levels, [](double place) { return std::clamp(place, 0.0, 1.0); });
}

Tensor scale_to_levels(const Tensor& pixels, const Levels& levels) {
  return scale_each_value(pixels, levels, [](double place) {
    if (place > 1) return 1 + std::log(place);
    return place < 0 ? -std::log1p(-place) : place;
  });
}

Tensor composite_rgb(const Tensor& image) {
  const int64_t channels = image.size(0);
  if (channels == 1 || channels == 3) return image.expand({3, -1, -1});

  // The hues are spread evenly around the circle from green, so that two channels are green and magenta.
  const Tensor sixths = (2 + 6.0 * at::arange(channels, at::kFloat) / channels).unsqueeze(0);
  const Tensor place = (sixths + at::tensor({5.0F, 3.0F, 1.0F}).unsqueeze(1)).remainder(6);
  const Tensor colours = 1 - at::minimum(place, 4 - place).clamp(0, 1);
  return (colours.view({3, channels, 1, 1}) * image.to(at::kFloat).clamp(0, 1)).amax(1);
}

}  // namespace lockstep
