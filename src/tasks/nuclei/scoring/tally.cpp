#include "tasks/nuclei/scoring/tally.h"

#include <cmath>
#include <map>

#include "kernels/assignment.h"

namespace lockstep::nuclei {
namespace {

using Table = at::TensorAccessor<double, 2>;

/// Panoptic quality's pairs are those whose IoU is over a half. For a class, both maps are first masked to it.
void add_overlaps(const Labelling& truth, const Labelling& found, int32_t label, Table table) {
  std::map<int32_t, double> true_areas, found_areas;
  std::map<std::pair<int32_t, int32_t>, double> common;
  for (int32_t pixel = 0; pixel < truth.ids.size(); ++pixel) {
    const auto id_in = [&](const Labelling& maps) {
      return label == 0 || maps.classes[pixel] == label ? maps.ids[pixel] : 0;
    };
    const int32_t t = id_in(truth), f = id_in(found);
    if (t != 0) ++true_areas[t];
    if (f != 0) ++found_areas[f];
    if (t != 0 && f != 0) ++common[{t, f}];
  }
  auto row = table[label];
  for (const auto& [pair, area] : common) {
    const double iou = area / (true_areas[pair.first] + found_areas[pair.second] - area);
    row[kOverlapped] += iou > 0.5 ? 1 : 0;
    row[kIouSum] += iou > 0.5 ? iou : 0;
  }
  row[kSpurious] = static_cast<double>(found_areas.size()) - row[kOverlapped];
  row[kMissed] = static_cast<double>(true_areas.size()) - row[kOverlapped];
}

Labelling middle_of(Labelling maps, int64_t height, int64_t width) {
  for (LabelMap* map : {&maps.ids, &maps.classes}) {
    const int64_t rows = std::min<int64_t>(height, map->height), columns = std::min<int64_t>(width, map->width);
    *map = LabelMap(
        map->tensor().narrow(0, (map->height - rows) / 2, rows).narrow(1, (map->width - columns) / 2, columns));
  }
  return maps;
}

/// CoNIC counts in the central 224 of 256 pixels.
void add_counts(const Labelling& whole, Figure figure, Table table) {
  const Labelling maps =
      middle_of(whole, whole.ids.height - whole.ids.height / 16 * 2, whole.ids.width - whole.ids.width / 16 * 2);
  for (const Region& region : regions_of(maps.ids)) {
    ++table[0][figure];
    if (const int32_t label = majority(region, maps.classes); label > 0) ++table[label][figure];
  }
}

/// The connected parts of one side's nuclei.
struct Parts {
  explicit Parts(const Labelling& maps) : regions(connected_parts(maps.ids)), ids(paint(regions, maps.ids)) {
    for (const Region& region : regions) {
      bounds.emplace_back(region, ids.width);
      labels.push_back(majority(region, maps.classes));
    }
  }

  /// As rows and columns.
  [[nodiscard]] std::vector<std::array<int32_t, 2>> contour(size_t part) const {
    std::vector<std::array<int32_t, 2>> points;
    for (const int32_t pixel : regions[part]) {
      const int32_t y = pixel / ids.width, x = pixel % ids.width;
      if (ids.is_contour(y, x)) points.push_back({y, x});
    }
    return points;
  }

  std::vector<Region> regions;
  LabelMap ids;
  std::vector<Bounds> bounds;
  std::vector<int32_t> labels;
};

double hausdorff(const std::vector<std::array<int32_t, 2>>& a, const std::vector<std::array<int32_t, 2>>& b) {
  int32_t furthest = 0;
  for (const auto& [from, to] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    for (const auto& [y, x] : *from) {
      int32_t nearest = INT32_MAX;
      for (const auto& [v, u] : *to) nearest = std::min(nearest, (y - v) * (y - v) + (x - u) * (x - u));
      furthest = std::max(furthest, nearest);
    }
  }
  return std::sqrt(furthest);
}

/// Pairs (true, found) by the least total distance of centres, among those that come within 2 pixels of the true box.
std::vector<std::pair<size_t, size_t>> pair_by_distance(const Parts& truth, const Parts& found, double radius) {
  constexpr float kApart = 1000;
  constexpr int32_t kReach = 2;
  if (truth.regions.empty() || found.regions.empty()) return {};
  const Tensor costs = at::full({1, std::ssize(truth.regions), std::ssize(found.regions)}, kApart);
  auto cost = costs.accessor<float, 3>()[0];
  for (int64_t t = 0; const Bounds& box : truth.bounds) {
    for (int32_t y = box.top - kReach; y <= box.bottom + kReach; ++y) {
      for (int32_t x = box.left - kReach; x <= box.right + kReach; ++x) {
        if (const int32_t f = found.ids.at(y, x) - 1; f >= 0 && cost[t][f] == kApart)
          cost[t][f] =
              static_cast<float>(std::hypot(found.bounds[f].row - box.row, found.bounds[f].column - box.column));
      }
    }
    ++t;
  }
  const Tensor match = assign(costs, at::full(1, costs.size(1), at::kLong));
  std::vector<std::pair<size_t, size_t>> pairs;
  for (int64_t f = 0; f < costs.size(2); ++f) {
    if (const int64_t t = match.const_data_ptr<int64_t>()[f]; t >= 0 && cost[t][f] < radius) pairs.emplace_back(t, f);
  }
  return pairs;
}

void add_detections(const Parts& truth, const Parts& found, double radius, Table table) {
  for (const auto& [t, f] : pair_by_distance(truth, found, radius)) {
    const auto common = std::ranges::count_if(
        truth.regions[t], [&, f = f](int32_t pixel) { return std::cmp_equal(found.ids[pixel], f + 1); });
    const double dice =
        2 * static_cast<double>(common) / static_cast<double>(truth.regions[t].size() + found.regions[f].size());
    const double distance = hausdorff(truth.contour(t), found.contour(f));
    for (int32_t label = 0; label < table.size(0); ++label) {
      const bool is_true = label == 0 || truth.labels[t] == label, is_found = label == 0 || found.labels[f] == label;
      if (!is_true && !is_found) ++table[label][kTrueNegatives];
      if (!is_true || !is_found) continue;
      ++table[label][kTruePositives];
      table[label][kDiceSum] += dice;
      table[label][kHausdorffSum] += distance;
    }
  }
  for (int32_t label = 0; label < table.size(0); ++label) {
    for (const auto& [side, figure] : {std::pair(&found, kFalsePositives), std::pair(&truth, kFalseNegatives)})
      table[label][figure] =
          static_cast<double>(label == 0 ? std::ssize(side->labels) : std::ranges::count(side->labels, label)) -
          table[label][kTruePositives];
  }
}

}  // namespace

Tensor tally(const Labelling& truth, const Labelling& found, int32_t classes, const MatchingConfig& config) {
  Tensor result = at::zeros({1 + classes, kFigures}, at::kDouble);
  const Table table = result.accessor<double, 2>();
  for (int32_t label = 0; label <= classes; ++label) add_overlaps(truth, found, label, table);
  add_counts(truth, kTrueCount, table);
  add_counts(found, kFoundCount, table);
  const int64_t side = config.crop.value_or(INT32_MAX);
  add_detections(Parts(middle_of(truth, side, side)), Parts(middle_of(found, side, side)), config.radius, table);
  return result;
}

}  // namespace lockstep::nuclei
