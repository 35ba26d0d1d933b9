#include "tasks/detection/boxes/coco_metrics.h"

#include <numeric>

namespace lockstep::detection {
namespace {

constexpr size_t kThresholds = 10;       // IoU thresholds: 0.5, 0.55, ..., 0.95.
constexpr size_t kRecallPoints = 101;    // Recalls at which precision is sampled: 0, 0.01, ..., 1.
constexpr size_t kMostDetections = 100;  // Per image and class.

struct AreaRange {
  double low, high;

  [[nodiscard]] bool holds(double area) const { return area >= low && area <= high; }
};

constexpr size_t kAllAreas = 0, kSmallAreas = 1, kMediumAreas = 2, kLargeAreas = 3;
constexpr std::array<AreaRange, 4> kAreaRanges{{{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}}};

/// One of the twelve metrics. It is a mean over `thresholds` IoU thresholds, starting at `first_threshold`.
struct CocoMetric {
  const char* name;
  bool is_recall = false;
  size_t area_range = kAllAreas;
  size_t max_detections = kMostDetections;
  size_t first_threshold = 0;
  size_t thresholds = kThresholds;
  bool per_class = false;  ///< Whether it is also reported for each class.
};

constexpr std::array<CocoMetric, 12> kCocoMetrics{{
    {.name = "box_ap", .per_class = true},
    {.name = "box_ap50", .first_threshold = 0, .thresholds = 1, .per_class = true},
    {.name = "box_ap75", .first_threshold = 5, .thresholds = 1},
    {.name = "box_ap_small", .area_range = kSmallAreas},
    {.name = "box_ap_medium", .area_range = kMediumAreas},
    {.name = "box_ap_large", .area_range = kLargeAreas},
    {.name = "box_ar1", .is_recall = true, .max_detections = 1},
    {.name = "box_ar10", .is_recall = true, .max_detections = 10},
    {.name = "box_ar100", .is_recall = true},
    {.name = "box_ar_small", .is_recall = true, .area_range = kSmallAreas},
    {.name = "box_ar_medium", .is_recall = true, .area_range = kMediumAreas},
    {.name = "box_ar_large", .is_recall = true, .area_range = kLargeAreas},
}};

double area_of(const Rectangle& box) { return box[2] * box[3]; }

double intersection_area(const Rectangle& a, const Rectangle& b) {
  const auto along = [&](size_t k) {
    return std::max(0.0, std::min(a.at(k) + a.at(k + 2), b.at(k) + b.at(k + 2)) - std::max(a.at(k), b.at(k)));
  };
  return along(0) * along(1);
}

enum class Verdict : uint8_t { kFalsePositive, kTruePositive, kIgnored };

/// A detection, and what it counts as at each IoU threshold.
struct MatchedDetection {
  double score;
  size_t rank;  ///< Among the detections of its class in its image.
  std::array<Verdict, kThresholds> verdicts;
};

/// The results of one class in one range of areas, over all images.
struct Tally {
  int64_t truths = 0;  ///< The ground-truth boxes that are not ignored.
  std::vector<MatchedDetection> detections;
};

/// The boxes of one class in one image.
struct Scene {
  std::vector<const LabelledBox*> truth;
  std::vector<const ScoredBox*> detections;
};

/// Returns the unmatched ground-truth box with the highest IoU, or the later one of equals. An ignored box is chosen
/// only if no other reaches the threshold.
std::optional<size_t> best_truth(std::span<const double> ious, const std::vector<bool>& ignored,
                                 const std::vector<bool>& taken, double threshold) {
  std::optional<size_t> best;
  for (size_t t = 0; t < ious.size(); ++t) {
    if (taken[t] || ious[t] < threshold) continue;
    if (!best || std::pair(!ignored[t], ious[t]) >= std::pair(!ignored[*best], ious[*best])) best = t;
  }
  return best;
}

/// Matches detections to the ground truth greedily, as pycocotools' `evaluateImg` does, and adds them to `tally`. The
/// detections are in order of falling score, and `ious` is [detections, truths].
void match_detections(const Scene& scene, const std::vector<double>& ious, const AreaRange& range, Tally& tally) {
  const size_t truths = scene.truth.size();
  std::vector<bool> ignored(truths);
  for (size_t t = 0; t < truths; ++t) {
    const LabelledBox& truth = *scene.truth[t];
    ignored[t] = truth.crowd || truth.difficult || !range.holds(truth.area.value_or(area_of(truth.box)));
  }
  tally.truths += std::ranges::count(ignored, false);

  const size_t first = tally.detections.size();
  for (size_t d = 0; d < scene.detections.size(); ++d) {
    tally.detections.push_back({.score = scene.detections[d]->score, .rank = d});
  }

  for (size_t step = 0; step < kThresholds; ++step) {
    const double threshold = 0.5 + static_cast<double>(step) * ((0.95 - 0.5) / 9);  // The bits of np.linspace.
    std::vector<bool> taken(truths);
    for (size_t d = 0; d < scene.detections.size(); ++d) {
      Verdict& verdict = tally.detections[first + d].verdicts.at(step);
      if (const auto match = best_truth(std::span(ious).subspan(d * truths, truths), ignored, taken, threshold)) {
        taken[*match] = !scene.truth[*match]->crowd;  // A crowd can be matched many times.
        verdict = ignored[*match] ? Verdict::kIgnored : Verdict::kTruePositive;
      } else {
        verdict = range.holds(area_of(scene.detections[d]->box)) ? Verdict::kFalsePositive : Verdict::kIgnored;
      }
    }
  }
}

void add_scene(Scene scene, std::array<Tally, kAreaRanges.size()>& tallies) {
  std::ranges::stable_sort(scene.detections, std::greater(), &ScoredBox::score);
  scene.detections.resize(std::min(scene.detections.size(), kMostDetections));

  // With a crowd, the intersection is divided by the detection's own area and not by the union.
  std::vector<double> ious;
  for (const ScoredBox* found : scene.detections) {
    for (const LabelledBox* truth : scene.truth) {
      const double common = intersection_area(found->box, truth->box);
      ious.push_back(truth->crowd && common > 0 ? common / area_of(found->box)
                                                : intersection_over_union(found->box, truth->box));
    }
  }

  for (size_t range = 0; range < tallies.size(); ++range) {
    match_detections(scene, ious, kAreaRanges.at(range), tallies.at(range));
  }
}

/// Returns one class's average precision, or its recall, at one IoU threshold. The detections are in order of falling
/// score.
double value_at_threshold(const Tally& tally, const CocoMetric& metric, size_t step) {
  // Trace the precision-recall curve.
  constexpr double kEpsilon = 0x1p-52;  // np.spacing(1), which pycocotools adds to the denominator.
  std::vector<double> recalls, precisions;
  double true_positives = 0, positives = 0;
  for (const MatchedDetection& detection : tally.detections) {
    const Verdict verdict = detection.verdicts.at(step);
    if (detection.rank >= metric.max_detections || verdict == Verdict::kIgnored) continue;

    ++positives;
    if (verdict == Verdict::kTruePositive) ++true_positives;
    recalls.push_back(true_positives / static_cast<double>(tally.truths));
    precisions.push_back(true_positives / (positives + kEpsilon));
  }
  if (metric.is_recall) return true_positives / static_cast<double>(tally.truths);

  // Interpolate: each precision becomes the highest at its recall or above. Beyond the highest recall it is 0.
  std::inclusive_scan(precisions.rbegin(), precisions.rend(), precisions.rbegin(),
                      [](double a, double b) { return std::max(a, b); });
  precisions.push_back(0);

  double total = 0;
  for (size_t k = 0; k < kRecallPoints; ++k) {
    const double recall = static_cast<double>(k) * 0.01;
    total += precisions[std::ranges::lower_bound(recalls, recall) - recalls.begin()];
  }
  return total / kRecallPoints;
}

double mean_over_thresholds(const Tally& tally, const CocoMetric& metric) {
  double total = 0;
  for (size_t i = 0; i < metric.thresholds; ++i) total += value_at_threshold(tally, metric, metric.first_threshold + i);
  return total / static_cast<double>(metric.thresholds);
}

}  // namespace

double intersection_over_union(const Rectangle& a, const Rectangle& b) {
  const double common = intersection_area(a, b);
  return common > 0 ? common / (area_of(a) + area_of(b) - common) : 0;
}

std::vector<Metric> coco_metrics() {
  std::vector<Metric> metrics(kCocoMetrics.size());
  std::ranges::transform(kCocoMetrics, metrics.begin(),
                         [](const CocoMetric& metric) { return Metric{metric.name, true}; });
  return metrics;
}

Json score_boxes(std::vector<ScoredImage> images, const std::map<int64_t, std::string>& classes) {
  std::ranges::stable_sort(images, {}, [](const ScoredImage& image) { return std::tie(image.id, image.id_as_text); });

  // Match the boxes of each class in each image.
  std::map<int64_t, std::array<Tally, kAreaRanges.size()>> tallies;
  for (const ScoredImage& image : images) {
    std::map<int64_t, Scene> scenes;
    for (const LabelledBox& box : image.truth) scenes[box.label].truth.push_back(&box);
    for (const ScoredBox& box : image.detections) scenes[box.label].detections.push_back(&box);
    for (auto& [label, scene] : scenes) add_scene(std::move(scene), tallies[label]);
  }
  for (auto& [label, by_range] : tallies) {
    for (Tally& tally : by_range) std::ranges::stable_sort(tally.detections, std::greater(), &MatchedDetection::score);
  }

  // Each metric is a mean over the classes that have ground truth in its range of areas.
  Json metrics;
  Json by_class = Json::object();
  for (const CocoMetric& metric : kCocoMetrics) {
    std::vector<double> values;
    for (const auto& [label, name] : classes) {
      const Tally& tally = tallies[label].at(metric.area_range);
      if (tally.truths == 0) continue;

      values.push_back(mean_over_thresholds(tally, metric));
      if (metric.per_class) by_class[name][metric.name] = values.back();
    }
    metrics[metric.name] =
        values.empty() ? -1 : std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  }
  metrics["by_class"] = by_class;
  return metrics;
}

}  // namespace lockstep::detection
