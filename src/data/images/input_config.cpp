#include "data/images/input_config.h"

#include <cmath>
#include <set>

namespace lockstep {
namespace {

/// `count` evenly spaced sides, and then `base` if it is not among them. Each is rounded to a `multiple`, but never
/// down by more than a tenth.
std::vector<int64_t> spaced_sides(const Pair& range, int64_t count, int64_t base, int64_t multiple) {
  std::vector<double> sides(count);
  for (int64_t i = 0; i < count; ++i)
    sides[i] = std::lerp(range[0], range[1], static_cast<double>(i) / static_cast<double>(count - 1));
  if (std::ranges::count(sides, static_cast<double>(base)) == 0) sides.push_back(static_cast<double>(base));

  std::vector<int64_t> rounded(sides.size());
  std::ranges::transform(sides, rounded.begin(), [&](double side) {
    const int64_t near = multiple * std::max<int64_t>(1, std::llround(side / static_cast<double>(multiple)));
    return static_cast<double>(near) < 0.9 * side ? near + multiple : near;
  });
  return rounded;
}

}  // namespace

MultiScaleConfig::MultiScaleConfig(const Scope& scope) : Section(scope) {
  const auto check_order = [&](const char* name, const std::optional<Pair>& pair) {
    if (pair && (*pair)[0] > (*pair)[1]) scope[name].complain("give the least and then the greatest");
  };
  check_order("range", range);
  check_order("width_range", width_range);
  if (width_range && !range) scope["width_range"].complain("it needs data.multi_scale.range, for the height");
}

std::vector<Canvas> MultiScaleConfig::canvases(Canvas base) const {
  if (!range) return {base};

  const double shape = static_cast<double>(base.width) / static_cast<double>(base.height);
  const Pair across = width_range.value_or(Pair{shape * (*range)[0], shape * (*range)[1]});
  const auto heights = spaced_sides(*range, count, base.height, multiple);
  const auto widths = spaced_sides(across, count, base.width, multiple);

  std::set<std::pair<int64_t, int64_t>> sizes;
  for (size_t i = 0; i < std::min(heights.size(), widths.size()); ++i) sizes.emplace(heights[i], widths[i]);
  std::vector<Canvas> result(sizes.size());
  std::ranges::transform(sizes, result.begin(), [](const auto& size) { return Canvas{size.first, size.second}; });
  return result;
}

int64_t MultiScaleConfig::batch_at(Canvas canvas, Canvas base, int64_t samples) {
  const double exact =
      static_cast<double>(samples * base.height * base.width) / static_cast<double>(canvas.height * canvas.width);
  return std::max<int64_t>(1, std::llround(100 * exact) / 100);
}

InputConfig::InputConfig(const Scope& scope) : Section(scope) {
  if (image_width && !image_size) scope["image_width"].complain("it needs data.image_size, for the height");
}

}  // namespace lockstep
