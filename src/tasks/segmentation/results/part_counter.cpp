#include "tasks/segmentation/results/part_counter.h"

namespace lockstep::segmentation {

int64_t PartCounter::root_of(int64_t part) {
  while (parts_[part].parent != part) {
    parts_[part].parent = parts_[parts_[part].parent].parent;  // This keeps the trees flat.
    part = parts_[part].parent;
  }
  return part;
}

void PartCounter::join(int64_t part, const std::vector<int64_t>& edge, int64_t at) {
  if (part == 0) return;
  for (int64_t i = std::max<int64_t>(0, at - 1); i < std::min(at + 2, std::ssize(edge)); ++i) {
    const int64_t ours = root_of(part);
    const int64_t theirs = root_of(edge[i]);
    if (ours == theirs || parts_[ours].value != parts_[theirs].value) continue;

    parts_[ours].parent = theirs;
    --totals_.counts[parts_[ours].value - 1];
  }
}

std::vector<masks::Region> PartCounter::add(const masks::Window& place, const masks::LabelMap& map) {
  if (place.left == 0) {
    std::swap(above_, below_);
    left_.clear();
  }

  const int64_t earlier = std::ssize(parts_) - 1;
  std::vector<masks::Region> own = connected_parts(map);
  for (const masks::Region& part : own) {
    parts_.push_back({.parent = std::ssize(parts_), .value = map[part[0]]});
    totals_.add(map[part[0]] - 1, static_cast<double>(part.size()) * pixel_area_);
  }

  const masks::LabelMap numbers = paint(own, map);
  const auto part_at = [&](int32_t y, int32_t x) { return numbers.at(y, x) == 0 ? 0 : earlier + numbers.at(y, x); };
  for (int32_t x = 0; x < map.width; ++x) {
    join(part_at(0, x), above_, place.left + x);
    below_[place.left + x] = part_at(map.height - 1, x);
  }

  std::vector<int64_t> right(map.height);
  for (int32_t y = 0; y < map.height; ++y) {
    join(part_at(y, 0), left_, y);
    right[y] = part_at(y, map.width - 1);
  }
  left_ = std::move(right);
  return own;
}

}  // namespace lockstep::segmentation
