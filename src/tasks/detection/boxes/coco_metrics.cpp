#include "tasks/detection/boxes/coco_metrics.h"

#include <cmath>
#include <numeric>

#include "task/bootstrap.h"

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
  size_t max_detections = SIZE_MAX;  ///< Among those that were matched at all.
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
    {.name = "box_ar100", .is_recall = true, .max_detections = kMostDetections},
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
  int32_t image;
  size_t rank;  ///< Among the detections of its class in its image.
  std::array<Verdict, kThresholds> verdicts;
};

/// The results of one class in one range of areas, over all images.
struct Tally {
  std::vector<int32_t> truths;  ///< The image of each ground-truth box that is not ignored.
  std::vector<MatchedDetection> detections;
};

/// The boxes of one class in one image.
struct Scene {
  int32_t image = 0;
  std::vector<const LabelledBox*> truth;
  std::vector<const ScoredBox*> detections;
};

/// The IoU of a detection with a ground-truth box. Those of 0 are not kept, since a large field has very many.
struct TruthOverlap {
  size_t truth;
  double iou;
};

/// Returns the unmatched ground-truth box with the highest IoU, or the later one of equals. An ignored box is chosen
/// only if no other reaches the threshold.
std::optional<size_t> best_truth(const std::vector<TruthOverlap>& overlaps, const std::vector<bool>& ignored,
                                 const std::vector<bool>& taken, double threshold) {
  std::optional<size_t> best;
  double best_iou = 0;
  for (const auto& [t, iou] : overlaps) {
    if (taken[t] || iou < threshold) continue;
    if (best && std::pair(!ignored[t], iou) < std::pair(!ignored[*best], best_iou)) continue;
    best = t;
    best_iou = iou;
  }
  return best;
}

/// Matches detections to the ground truth greedily, as pycocotools' `evaluateImg` does, and adds them to `tally`. The
/// detections are in order of falling score, and `overlaps` has a list for each.
void match_detections(const Scene& scene, const std::vector<std::vector<TruthOverlap>>& overlaps,
                      const AreaRange& range, Tally& tally) {
  const size_t truths = scene.truth.size();
  std::vector<bool> ignored(truths);
  for (size_t t = 0; t < truths; ++t) {
    const LabelledBox& truth = *scene.truth[t];
    ignored[t] = truth.crowd || truth.difficult || !range.holds(truth.area.value_or(area_of(truth.box)));
  }
  tally.truths.insert(tally.truths.end(), std::ranges::count(ignored, false), scene.image);

  const size_t first = tally.detections.size();
  for (size_t d = 0; d < scene.detections.size(); ++d) {
    tally.detections.push_back({.score = scene.detections[d]->score, .image = scene.image, .rank = d});
  }

  for (size_t step = 0; step < kThresholds; ++step) {
    const double threshold = 0.5 + static_cast<double>(step) * ((0.95 - 0.5) / 9);  // The bits of np.linspace.
    std::vector<bool> taken(truths);
    for (size_t d = 0; d < scene.detections.size(); ++d) {
      Verdict& verdict = tally.detections[first + d].verdicts.at(step);
      if (const auto match = best_truth(overlaps[d], ignored, taken, threshold)) {
        taken[*match] = !scene.truth[*match]->crowd;  // A crowd can be matched many times.
        verdict = ignored[*match] ? Verdict::kIgnored : Verdict::kTruePositive;
      } else {
        verdict = range.holds(area_of(scene.detections[d]->box)) ? Verdict::kFalsePositive : Verdict::kIgnored;
      }
    }
  }
}

void add_scene(Scene scene, bool is_tiled, std::array<Tally, kAreaRanges.size()>& tallies) {
  std::ranges::stable_sort(scene.detections, std::greater(), &ScoredBox::score);
  if (!is_tiled) scene.detections.resize(std::min(scene.detections.size(), kMostDetections));

  // With a crowd, the intersection is divided by the detection's own area and not by the union.
  std::vector<std::vector<TruthOverlap>> overlaps;
  for (const ScoredBox* found : scene.detections) {
    std::vector<TruthOverlap>& own = overlaps.emplace_back();
    for (size_t t = 0; t < scene.truth.size(); ++t) {
      const LabelledBox* truth = scene.truth[t];
      const double common = intersection_area(found->box, truth->box);
      if (common == 0) continue;
      own.push_back({t, truth->crowd ? common / area_of(found->box) : intersection_over_union(found->box, truth->box)});
    }
  }

  for (size_t range = 0; range < tallies.size(); ++range) {
    match_detections(scene, overlaps, kAreaRanges.at(range), tallies.at(range));
  }
}

double times_drawn(std::span<const int32_t> images, Draws draws) {
  int64_t count = 0;
  for (const int32_t image : images) count += draws[image];
  return static_cast<double>(count);
}

/// A point of a precision-recall curve.
struct CurvePoint {
  double recall, precision;
};

/// Samples a curve at COCO's recalls. The precision at each is the highest at that recall or above, and beyond the
/// highest recall it is 0.
double average_precision_of(std::vector<CurvePoint>& curve) {
  for (size_t i = curve.size(); i > 1; --i)
    curve[i - 2].precision = std::max(curve[i - 2].precision, curve[i - 1].precision);

  double total = 0;
  auto point = curve.begin();
  for (size_t k = 0; k < kRecallPoints; ++k) {
    while (point != curve.end() && point->recall < static_cast<double>(k) * 0.01) ++point;
    if (point == curve.end()) break;
    total += point->precision;
  }
  return total / kRecallPoints;
}

using ByThreshold = std::array<double, kThresholds>;

/// What the detections above the score threshold come to, at an IoU of 0.5.
struct ConfidentCounts {
  double right = 0, found = 0, truths = 0;

  /// As for picks, each is 0 if nothing was found.
  void report(Json& metrics) const {
    metrics["box_precision"] = right > 0 ? right / found : 0;
    metrics["box_recall"] = right > 0 ? right / truths : 0;
    metrics["box_f1"] = right > 0 ? 2 * right / (found + truths) : 0;
  }
};

/// A tally in the form that is quickest to resample. Most detections match nothing at any threshold, and of those only
/// the image is kept.
class RankedDetections {
 public:
  RankedDetections(Tally tally, double min_score) : truths_(std::move(tally.truths)) {
    std::ranges::stable_sort(tally.detections, std::greater(), &MatchedDetection::score);
    for (const MatchedDetection& detection : tally.detections) {
      const auto is_always = [&](Verdict verdict) {
        return std::cmp_equal(std::ranges::count(detection.verdicts, verdict), kThresholds);
      };
      if (is_always(Verdict::kFalsePositive)) {
        strays_.push_back(detection.image);
      } else if (!is_always(Verdict::kIgnored)) {
        matched_.push_back({detection, strays_.size()});
      }

      if (detection.score < min_score || detection.verdicts[0] == Verdict::kIgnored) continue;
      (detection.verdicts[0] == Verdict::kTruePositive ? confident_right_ : confident_wrong_)
          .push_back(detection.image);
    }
  }

  [[nodiscard]] double truths(Draws draws) const { return times_drawn(truths_, draws); }

  [[nodiscard]] ConfidentCounts count_confident(Draws draws) const {
    const double right = times_drawn(confident_right_, draws);
    return {.right = right, .found = right + times_drawn(confident_wrong_, draws), .truths = truths(draws)};
  }

  [[nodiscard]] ByThreshold recalls(Draws draws, size_t max_detections) const {
    ByThreshold found{};
    for (const auto& [detection, strays_above] : matched_) {
      if (detection.rank >= max_detections) continue;
      for (size_t step = 0; step < kThresholds; ++step)
        found.at(step) += detection.verdicts.at(step) == Verdict::kTruePositive ? draws[detection.image] : 0;
    }

    const double all = truths(draws);
    for (double& recall : found) recall /= all;
    return found;
  }

  [[nodiscard]] ByThreshold average_precisions(Draws draws) const {
    constexpr double kEpsilon = 0x1p-52;  // np.spacing(1), which pycocotools adds to the denominator.
    const double all = truths(draws);

    // A curve needs a point only at each true positive, since the precision falls between them.
    std::array<std::vector<CurvePoint>, kThresholds> curves;
    ByThreshold right{}, found{};
    double strays = 0;
    size_t next_stray = 0;
    for (const auto& [detection, strays_above] : matched_) {
      const double count = draws[detection.image];
      if (count == 0) continue;
      strays += times_drawn(std::span(strays_).subspan(next_stray, strays_above - next_stray), draws);
      next_stray = strays_above;

      for (size_t step = 0; step < kThresholds; ++step) {
        if (detection.verdicts.at(step) != Verdict::kIgnored) found.at(step) += count;
        if (detection.verdicts.at(step) != Verdict::kTruePositive) continue;
        right.at(step) += count;
        curves.at(step).push_back({right.at(step) / all, right.at(step) / (found.at(step) + strays + kEpsilon)});
      }
    }

    ByThreshold values{};
    std::ranges::transform(curves, values.begin(), average_precision_of);
    return values;
  }

 private:
  struct Matched {
    MatchedDetection detection;
    size_t strays_above;
  };

  // The lists of numbers hold the image of each box. Detections are in order of falling score.
  std::vector<int32_t> truths_, strays_, confident_right_, confident_wrong_;
  std::vector<Matched> matched_;
};

struct RankedClass {
  std::string name;
  std::vector<RankedDetections> by_range;
};

/// Matches the boxes of each class in each image.
std::vector<RankedClass> match_images(const std::vector<ScoredImage>& images,
                                      const std::map<int64_t, std::string>& classes, double min_score) {
  std::vector<int32_t> order(images.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int32_t i) { return std::tie(images[i].id, images[i].id_as_text); });

  std::map<int64_t, std::array<Tally, kAreaRanges.size()>> tallies;
  for (const int32_t i : order) {
    std::map<int64_t, Scene> scenes;
    for (const LabelledBox& box : images[i].truth) scenes[box.label].truth.push_back(&box);
    for (const ScoredBox& box : images[i].detections) scenes[box.label].detections.push_back(&box);
    for (auto& [label, scene] : scenes) {
      scene.image = i;
      add_scene(std::move(scene), images[i].is_tiled, tallies[label]);
    }
  }

  std::vector<RankedClass> ranked;
  for (const auto& [label, name] : classes) {
    ranked.push_back({.name = name});
    for (Tally& tally : tallies[label]) ranked.back().by_range.emplace_back(std::move(tally), min_score);
  }
  return ranked;
}

/// One class's value of each of `kCocoMetrics`. It is NaN where the class has no ground truth in the range of areas.
std::array<double, kCocoMetrics.size()> score_class(const RankedClass& one, Draws draws) {
  std::array<double, kCocoMetrics.size()> values{};
  std::array<std::optional<ByThreshold>, kAreaRanges.size()> precisions;
  for (size_t m = 0; m < kCocoMetrics.size(); ++m) {
    const CocoMetric& metric = kCocoMetrics.at(m);
    const RankedDetections& ranked = one.by_range[metric.area_range];
    values.at(m) = NAN;
    if (ranked.truths(draws) == 0) continue;

    std::optional<ByThreshold>& of_range = precisions.at(metric.area_range);
    if (!of_range) of_range = ranked.average_precisions(draws);
    const ByThreshold all = metric.is_recall ? ranked.recalls(draws, metric.max_detections) : *of_range;
    const auto chosen = std::span(all).subspan(metric.first_threshold, metric.thresholds);
    values.at(m) = std::accumulate(chosen.begin(), chosen.end(), 0.0) / static_cast<double>(metric.thresholds);
  }
  return values;
}

/// Each of COCO's metrics is a mean over the classes that have it. Precision and recall count all boxes together.
Json score_ranked(const std::vector<RankedClass>& classes, Draws draws) {
  std::array<double, kCocoMetrics.size()> sums{}, counts{};
  ConfidentCounts confident;
  Json by_class = Json::object();
  for (const RankedClass& one : classes) {
    const ConfidentCounts own = one.by_range[kAllAreas].count_confident(draws);
    confident = {confident.right + own.right, confident.found + own.found, confident.truths + own.truths};
    if (own.truths == 0) continue;

    Json& of_class = by_class[one.name];
    of_class["objects"] = std::llround(own.truths);
    const auto values = score_class(one, draws);
    for (size_t m = 0; m < kCocoMetrics.size(); ++m) {
      if (std::isnan(values.at(m))) continue;
      sums.at(m) += values.at(m);
      ++counts.at(m);
      if (kCocoMetrics.at(m).per_class) of_class[kCocoMetrics.at(m).name] = values.at(m);
    }
    own.report(of_class);
  }

  Json metrics;
  for (size_t m = 0; m < kCocoMetrics.size(); ++m) metrics[kCocoMetrics.at(m).name] = sums.at(m) / counts.at(m);
  confident.report(metrics);
  metrics["by_class"] = std::move(by_class);
  return metrics;
}

}  // namespace

double intersection_over_union(const Rectangle& a, const Rectangle& b) {
  const double common = intersection_area(a, b);
  return common > 0 ? common / (area_of(a) + area_of(b) - common) : 0;
}

std::vector<Metric> coco_metrics() {
  std::vector<Metric> metrics;
  const Json figures = score_ranked({}, {});
  for (const auto& [name, value] : figures.items()) {
    if (value.is_number()) metrics.push_back({.name = name, .higher_is_better = true});
  }
  return metrics;
}

Rescorer rescore_boxes(const std::vector<ScoredImage>& images, const std::map<int64_t, std::string>& classes,
                       double min_score) {
  return [ranked = match_images(images, classes, min_score)](Draws draws) { return score_ranked(ranked, draws); };
}

Json score_boxes(const std::vector<ScoredImage>& images, const std::map<int64_t, std::string>& classes,
                 double min_score) {
  Json metrics = rescore_boxes(images, classes, min_score)(each_once(std::ssize(images)));
  for (const CocoMetric& metric : kCocoMetrics) {
    if (std::isnan(metrics.at(metric.name).get<double>())) metrics[metric.name] = -1.0;
  }
  return metrics;
}

}  // namespace lockstep::detection
