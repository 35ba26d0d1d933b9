#include "tasks/classification/images_config.h"

#include <cmath>

namespace lockstep::classification {
namespace {

std::vector<int64_t> spaced_sides(const Pair& range, int64_t count, int64_t usual, int64_t multiple) {
  std::vector<double> sides(count);
  for (int64_t i = 0; i < count; ++i)
    sides[i] = std::lerp(range[0], range[1], static_cast<double>(i) / static_cast<double>(count - 1));
  if (std::ranges::count(sides, static_cast<double>(usual)) == 0) sides.push_back(static_cast<double>(usual));
  std::vector<int64_t> rounded(sides.size());
  std::ranges::transform(sides, rounded.begin(), [&](double side) {
    const int64_t near = multiple * std::max<int64_t>(1, std::llround(side / static_cast<double>(multiple)));
    return static_cast<double>(near) < 0.9 * side ? near + multiple : near;
  });
  return rounded;
}

}  // namespace

MultiScaleConfig::MultiScaleConfig(const Scope& scope) : Section(scope) {
  for (const auto& [name, pair] : {std::pair("range", range), std::pair("width_range", width_range)}) {
    if (pair && (*pair)[0] > (*pair)[1]) scope[name].complain("give the least and then the greatest");
  }
  if (width_range && !range) scope["width_range"].complain("it needs data.multi_scale.range, for the height");
}

std::vector<Canvas> MultiScaleConfig::canvases(Canvas usual) const {
  if (!range) return {usual};
  const double shape = static_cast<double>(usual.width) / static_cast<double>(usual.height);
  const Pair across = width_range.value_or(Pair{shape * (*range)[0], shape * (*range)[1]});
  const auto heights = spaced_sides(*range, count, usual.height, multiple);
  const auto widths = spaced_sides(across, count, usual.width, multiple);
  std::set<std::pair<int64_t, int64_t>> sizes;
  for (size_t i = 0; i < std::min(heights.size(), widths.size()); ++i) sizes.emplace(heights[i], widths[i]);
  std::vector<Canvas> result(sizes.size());
  std::ranges::transform(sizes, result.begin(), [](const auto& size) { return Canvas{size.first, size.second}; });
  return result;
}

int64_t MultiScaleConfig::batch_at(Canvas canvas, Canvas usual, int64_t samples) {
  const double exact =
      static_cast<double>(samples * usual.height * usual.width) / static_cast<double>(canvas.height * canvas.width);
  return std::max<int64_t>(1, std::llround(100 * exact) / 100);
}

ImagesConfig::ImagesConfig(const Scope& scope) : Section(scope) {
  if (image_width && !image_size) scope["image_width"].complain("it needs data.image_size, for the height");
}

}  // namespace lockstep::classification
