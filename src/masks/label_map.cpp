#include "masks/label_map.h"

#include <map>

namespace lockstep::masks {

LabelMap::LabelMap(const Tensor& map) : LabelMap(static_cast<int32_t>(map.size(0)), static_cast<int32_t>(map.size(1))) {
  tensor().copy_(map);
}

std::vector<Region> connected_parts(const LabelMap& map) {
  std::vector<Region> parts;
  std::vector<bool> seen(map.size());
  for (int32_t first = 0; first < map.size(); ++first) {
    if (map[first] == 0 || seen[first]) continue;

    // This is a flood fill, in which the part is its own queue.
    Region& part = parts.emplace_back(1, first);
    seen[first] = true;
    for (size_t next = 0; next < part.size(); ++next) {
      map.each_neighbour(part[next], /*count=*/8, [&](int32_t pixel) {
        if (seen[pixel] || map[pixel] != map[first]) return;
        seen[pixel] = true;
        part.push_back(pixel);
      });
    }
  }
  return parts;
}

std::vector<Region> regions_of(const LabelMap& map) {
  std::map<int32_t, Region> by_value;
  for (int32_t pixel = 0; pixel < map.size(); ++pixel) {
    if (map[pixel] != 0) by_value[map[pixel]].push_back(pixel);
  }

  std::vector<Region> regions;
  regions.reserve(by_value.size());
  for (auto& [value, region] : by_value) regions.push_back(std::move(region));
  return regions;
}

LabelMap paint(const std::vector<Region>& regions, const LabelMap& like) {
  LabelMap map(like.height, like.width);
  int32_t id = 0;
  for (const Region& region : regions) {
    ++id;
    for (const int32_t pixel : region) map[pixel] = id;
  }
  return map;
}

Bounds::Bounds(const Region& region, int32_t width) {
  for (const int32_t pixel : region) {
    const int32_t y = pixel / width;
    const int32_t x = pixel % width;
    top = std::min(top, y);
    left = std::min(left, x);
    bottom = std::max(bottom, y);
    right = std::max(right, x);
    row += y;
    column += x;
  }

  row /= static_cast<double>(region.size());
  column /= static_cast<double>(region.size());
}

int32_t majority(const Region& region, const LabelMap& map) {
  std::map<int32_t, int64_t> votes{{0, 0}};
  for (const int32_t pixel : region) {
    if (map[pixel] != 0) ++votes[map[pixel]];
  }
  return std::ranges::max_element(votes, {}, [](const auto& entry) { return entry.second; })->first;
}

}  // namespace lockstep::masks
