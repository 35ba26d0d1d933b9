#include "tasks/detection/boxes/field_tiles.h"

namespace lockstep::detection {
namespace {

/// A range along one axis, in pixels of the field.
struct Stretch {
  double low, high;

  [[nodiscard]] double length() const { return std::max(0.0, high - low); }
  [[nodiscard]] double centre() const { return (low + high) / 2; }
  [[nodiscard]] Stretch within(Stretch other) const { return {std::max(low, other.low), std::min(high, other.high)}; }
  [[nodiscard]] Stretch with(Stretch other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
};

Stretch stretch_of_tile(const TileAxis& axis, int64_t number) {
  return {static_cast<double>(axis.start(number)), static_cast<double>(axis.start(number) + axis.tile())};
}

/// One axis of a box in a tile.
struct SeenStretch {
  SeenStretch(const TileAxis& axis, int64_t number, double centre, double size) : tile(stretch_of_tile(axis, number)) {
    const double side = tile.length();
    box = {tile.low + (centre - size / 2) * side, tile.low + (centre + size / 2) * side};

    // Neighbours both count a box near the line between them, since they may not agree on which side it lies.
    const double margin = side / 16;
    const double edge = side / 50;
    if (number > 0) {
      is_central = box.centre() >= (tile.centre() + stretch_of_tile(axis, number - 1).centre()) / 2 - margin;
      is_cut = box.low < tile.low + edge;
    }
    if (number + 1 < axis.count()) {
      is_central &= box.centre() <= (tile.centre() + stretch_of_tile(axis, number + 1).centre()) / 2 + margin;
      is_cut |= box.high > tile.high - edge;
    }
  }

  Stretch tile, box{};
  bool is_central = true;
  bool is_cut = false;  ///< It reaches an edge of the tile beyond which the field goes on.
};

/// A box that one tile has found.
struct Sighting {
  Object object;
  int64_t tile;
  SeenStretch x, y;

  [[nodiscard]] bool is_central() const { return x.is_central && y.is_central; }
};

/// The intersection over union of two boxes, within a part of the field.
double overlap_within(const Sighting& a, const Sighting& b, Stretch x, Stretch y) {
  const auto area_in = [](const Sighting& one, Stretch across, Stretch down) {
    return one.x.box.within(across).length() * one.y.box.within(down).length();
  };
  const double both = area_in(a, b.x.box.within(x), b.y.box.within(y));
  return both > 0 ? both / (area_in(a, x, y) + area_in(b, x, y) - both) : 0;
}

/// How sure it is that two sightings are one object; 0 if they cannot be. They must agree in the part of the field that
/// both of their tiles show. It is surer if they agree as a whole and in their class. Like scores count most, so that
/// a weak second guess does not take the place of the true partner.
double likeness_of(const Sighting& a, const Sighting& b) {
  constexpr double kLeastOverlap = 0.3;
  const double overlap = overlap_within(a, b, a.x.tile.within(b.x.tile), a.y.tile.within(b.y.tile));
  if (overlap < kLeastOverlap) return 0;

  const auto [weaker, stronger] = std::minmax(a.object.score, b.object.score);
  return overlap + overlap_within(a, b, a.x.tile.with(b.x.tile), a.y.tile.with(b.y.tile)) +
         (a.object.label == b.object.label ? 0.25 : 0) + (2 * weaker >= stronger ? 2 : 0);
}

/// Sorts the sightings of all tiles into objects.
class SightingSorter {
 public:
  SightingSorter(const TileGrid& grid, const std::vector<std::vector<Object>>& found) : grid_(grid) {
    for (int64_t tile = 0; tile < grid.count(); ++tile) {
      first_of_tile_.push_back(sightings_.size());
      for (const Object& object : found[tile]) {
        const SeenStretch x(grid.x, tile % grid.x.count(), object.place[0], object.place[2]);
        const SeenStretch y(grid.y, tile / grid.x.count(), object.place[1], object.place[3]);
        sightings_.push_back({object, tile, x, y});
      }
    }
    first_of_tile_.push_back(sightings_.size());
  }

  /// The surest pairs are joined first, and an object has at most one sighting from each tile. So two objects that
  /// overlap stay apart.
  [[nodiscard]] std::vector<std::vector<Sighting>> objects() const {
    std::vector<size_t> object_of(sightings_.size());
    std::vector<std::vector<size_t>> members(sightings_.size());
    for (size_t i = 0; i < sightings_.size(); ++i) {
      object_of[i] = i;
      members[i] = {i};
    }

    const auto in_one_tile = [this](size_t a, size_t b) { return sightings_[a].tile == sightings_[b].tile; };
    for (const auto& [first, second, likeness] : likely_pairs()) {
      std::vector<size_t>& kept = members[object_of[first]];
      std::vector<size_t>& joining = members[object_of[second]];
      if (std::ranges::find_first_of(kept, joining, in_one_tile) != kept.end()) continue;

      for (const size_t i : joining) object_of[i] = object_of[first];
      kept.insert(kept.end(), joining.begin(), joining.end());
      joining.clear();
    }

    std::vector<std::vector<Sighting>> objects;
    for (const std::vector<size_t>& some : members) {
      if (std::ranges::none_of(some, [this](size_t i) { return sightings_[i].is_central(); })) continue;
      std::vector<Sighting>& object = objects.emplace_back();
      for (const size_t i : some) object.push_back(sightings_[i]);
    }
    return objects;
  }

 private:
  struct LikelyPair {
    size_t first, second;
    double likeness;
  };

  void add_pairs(int64_t tile, int64_t other, std::vector<LikelyPair>& pairs) const {
    for (size_t a = first_of_tile_[tile]; a < first_of_tile_[tile + 1]; ++a) {
      for (size_t b = first_of_tile_[other]; b < first_of_tile_[other + 1]; ++b) {
        if (const double likeness = likeness_of(sightings_[a], sightings_[b]); likeness > 0)
          pairs.push_back({a, b, likeness});
      }
    }
  }

  /// Of neighbouring tiles, with the surest first.
  [[nodiscard]] std::vector<LikelyPair> likely_pairs() const {
    constexpr std::array<std::array<int64_t, 2>, 4> kLaterNeighbours{{{0, 1}, {1, -1}, {1, 0}, {1, 1}}};
    const int64_t columns = grid_.x.count();

    std::vector<LikelyPair> pairs;
    for (int64_t tile = 0; tile < grid_.count(); ++tile) {
      for (const auto [down, across] : kLaterNeighbours) {
        const int64_t row = tile / columns + down, column = tile % columns + across;
        if (row < grid_.y.count() && column >= 0 && column < columns) add_pairs(tile, row * columns + column, pairs);
      }
    }
    std::ranges::stable_sort(pairs, std::greater(), &LikelyPair::likeness);
    return pairs;
  }

  const TileGrid& grid_;
  std::vector<Sighting> sightings_;
  std::vector<size_t> first_of_tile_;
};

/// The centre and the size of an object along one axis, as shares of the field. Far weaker sightings have no say.
std::array<double, 2> place_along(const std::vector<Sighting>& sightings, SeenStretch Sighting::* side,
                                  const TileAxis& axis) {
  Stretch extent = (sightings[0].*side).box;
  for (const Sighting& sighting : sightings) {
    if (sighting.object.score < sightings[0].object.score / 2) continue;
    const SeenStretch& seen = sighting.*side;
    extent = seen.is_cut ? extent.with(seen.box) : seen.box;
    if (!seen.is_cut) break;
  }

  const auto field = static_cast<double>(axis.field());
  return {extent.centre() / field, extent.length() / field};
}

}  // namespace

TileAxis::TileAxis(int64_t field, int64_t tile) : field_(field), tile_(std::clamp<int64_t>(tile, 1, field)) {
  const int64_t stride = std::max<int64_t>(1, tile_ / 2);
  count_ = 1 + (field_ - tile_ + stride - 1) / stride;
}

int64_t TileAxis::start(int64_t number) const { return count_ == 1 ? 0 : number * (field_ - tile_) / (count_ - 1); }

std::vector<Object> join_tiles(const TileGrid& grid, const std::vector<std::vector<Object>>& found) {
  std::vector<Object> objects;
  for (std::vector<Sighting>& sightings : SightingSorter(grid, found).objects()) {
    std::ranges::stable_sort(sightings, std::greater(),
                             [](const Sighting& one) { return std::pair(one.is_central(), one.object.score); });
    const auto [x, width] = place_along(sightings, &Sighting::x, grid.x);
    const auto [y, height] = place_along(sightings, &Sighting::y, grid.y);
    objects.push_back(sightings[0].object);
    objects.back().place = {x, y, width, height};
  }
  return objects;
}

}  // namespace lockstep::detection
