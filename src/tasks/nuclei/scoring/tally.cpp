#include "tasks/nuclei/scoring/tally.h"

#include <cmath>
#include <map>

#include "kernels/assignment.h"

namespace lockstep::nuclei {
namespace {

using Table = at::TensorAccessor<double, 2>;

/// Counts the matches of panoptic quality, which are the pairs whose IoU is above 0.5. Unless `label` is 0, both maps
/// are first masked to that class.
void add_overlaps(const Labelling& truth, const Labelling& found, int32_t label, Table table) {
  std::map<int32_t, double> true_areas, found_areas;
  std::map<std::pair<int32_t, int32_t>, double> common;
  for (int32_t pixel = 0; pixel < truth.ids.size(); ++pixel) {
    const auto id_in = [&](const Labelling& maps) {
      return label == 0 || maps.classes[pixel] == label ? maps.ids[pixel] : 0;
    };
    const int32_t t = id_in(truth);
    const int32_t f = id_in(found);
    if (t != 0) ++true_areas[t];
    if (f != 0) ++found_areas[f];
    if (t != 0 && f != 0) ++common[{t, f}];
  }

  auto row = table[label];
  for (const auto& [pair, area] : common) {
    const double iou = area / (true_areas[pair.first] + found_areas[pair.second] - area);
    if (iou > 0.5) {
      ++row[kOverlapped];
      row[kIouSum] += iou;
    }
  }
  row[kSpurious] = static_cast<double>(found_areas.size()) - row[kOverlapped];
  row[kMissed] = static_cast<double>(true_areas.size()) - row[kOverlapped];
}

LabelMap centre_crop(LabelMap map, int64_t height, int64_t width) {
  const int64_t rows = std::min<int64_t>(height, map.height);
  const int64_t columns = std::min<int64_t>(width, map.width);
  return LabelMap(map.tensor().narrow(0, (map.height - rows) / 2, rows).narrow(1, (map.width - columns) / 2, columns));
}

Labelling centre_crop(const Labelling& maps, int64_t height, int64_t width) {
  return {.ids = centre_crop(maps.ids, height, width), .classes = centre_crop(maps.classes, height, width)};
}

/// Counts the nuclei that touch the middle of the tile. CoNIC counts in the central 224 of 256 pixels, so a sixteenth
/// is cut from each side.
void add_counts(const Labelling& whole, Figure figure, Table table) {
  const Labelling maps =
      centre_crop(whole, whole.ids.height - whole.ids.height / 16 * 2, whole.ids.width - whole.ids.width / 16 * 2);
  for (const Region& region : regions_of(maps.ids)) {
    ++table[0][figure];
    const int32_t label = majority(region, maps.classes);
    if (label > 0) ++table[label][figure];
  }
}

using Contour = std::vector<std::array<int32_t, 2>>;  // The row and the column of each pixel.

/// The true nuclei or the predicted ones. Each connected part counts as a nucleus of its own.
struct Parts {
  explicit Parts(const Labelling& maps) : regions(connected_parts(maps.ids)), ids(paint(regions, maps.ids)) {
    for (const Region& region : regions) {
      bounds.emplace_back(region, ids.width);
      labels.push_back(majority(region, maps.classes));
    }
  }

  [[nodiscard]] Contour contour(size_t part) const {
    Contour points;
    for (const int32_t pixel : regions[part]) {
      const int32_t y = pixel / ids.width;
      const int32_t x = pixel % ids.width;
      if (ids.is_contour(y, x)) points.push_back({y, x});
    }
    return points;
  }

  /// The number of nuclei of a class, or of all if `label` is 0.
  [[nodiscard]] double count(int32_t label) const {
    return static_cast<double>(label == 0 ? std::ssize(labels) : std::ranges::count(labels, label));
  }

  std::vector<Region> regions;
  LabelMap ids;
  std::vector<Bounds> bounds;
  std::vector<int32_t> labels;
};

/// The square of the greatest distance from a point of `from` to the nearest point of `to`.
int32_t squared_directed_hausdorff(const Contour& from, const Contour& to) {
  int32_t furthest = 0;
  for (const auto& [y, x] : from) {
    int32_t nearest = INT32_MAX;
    for (const auto& [v, u] : to) nearest = std::min(nearest, (y - v) * (y - v) + (x - u) * (x - u));
    furthest = std::max(furthest, nearest);
  }
  return furthest;
}

double hausdorff(const Contour& a, const Contour& b) {
  return std::sqrt(std::max(squared_directed_hausdorff(a, b), squared_directed_hausdorff(b, a)));
}

/// Returns the distances between the centres, [1, true, found]. Only the predicted nuclei that come within 2 pixels of
/// a true one's box are candidates for it, and the others get a large cost.
Tensor centre_distances(const Parts& truth, const Parts& found) {
  constexpr float kApart = 1000;
  constexpr int32_t kReach = 2;
  Tensor costs = at::full({1, std::ssize(truth.regions), std::ssize(found.regions)}, kApart);
  auto cost = costs.accessor<float, 3>()[0];

  for (int64_t t = 0; t < std::ssize(truth.bounds); ++t) {
    const Bounds& box = truth.bounds[t];
    for (int32_t y = box.top - kReach; y <= box.bottom + kReach; ++y) {
      for (int32_t x = box.left - kReach; x <= box.right + kReach; ++x) {
        const int32_t f = found.ids.at(y, x) - 1;
        if (f < 0 || cost[t][f] != kApart) continue;
        cost[t][f] = static_cast<float>(std::hypot(found.bounds[f].row - box.row, found.bounds[f].column - box.column));
      }
    }
  }
  return costs;
}

/// Matches true and predicted nuclei with the least total distance between centres, and returns the pairs (true, found)
/// that are closer than `radius`.
std::vector<std::pair<size_t, size_t>> pair_by_distance(const Parts& truth, const Parts& found, double radius) {
  if (truth.regions.empty() || found.regions.empty()) return {};

  const Tensor costs = centre_distances(truth, found);
  const Tensor match = assign(costs, at::full(1, costs.size(1), at::kLong));

  const auto cost = costs.accessor<float, 3>()[0];
  std::vector<std::pair<size_t, size_t>> pairs;
  for (int64_t f = 0; f < costs.size(2); ++f) {
    const int64_t t = match.const_data_ptr<int64_t>()[f];
    if (t >= 0 && cost[t][f] < radius) pairs.emplace_back(t, f);
  }
  return pairs;
}

/// Fills the columns of the F1 family.
void add_detections(const Parts& truth, const Parts& found, double radius, Table table) {
  for (const auto& [t, f] : pair_by_distance(truth, found, radius)) {
    const auto common = std::ranges::count_if(
        truth.regions[t], [&, f = f](int32_t pixel) { return std::cmp_equal(found.ids[pixel], f + 1); });
    const double dice =
        2 * static_cast<double>(common) / static_cast<double>(truth.regions[t].size() + found.regions[f].size());
    const double distance = hausdorff(truth.contour(t), found.contour(f));

    for (int32_t label = 0; label < table.size(0); ++label) {
      const bool is_true = label == 0 || truth.labels[t] == label;
      const bool is_found = label == 0 || found.labels[f] == label;
      if (is_true && is_found) {
        ++table[label][kTruePositives];
        table[label][kDiceSum] += dice;
        table[label][kHausdorffSum] += distance;
      } else if (!is_true && !is_found) {
        ++table[label][kTrueNegatives];
      }
    }
  }

  for (int32_t label = 0; label < table.size(0); ++label) {
    table[label][kFalsePositives] = found.count(label) - table[label][kTruePositives];
    table[label][kFalseNegatives] = truth.count(label) - table[label][kTruePositives];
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
  add_detections(Parts(centre_crop(truth, side, side)), Parts(centre_crop(found, side, side)), config.radius, table);
  return result;
}

}  // namespace lockstep::nuclei
