#include "tasks/detection/boxes/coco_metrics.h"

#include <numeric>

namespace lockstep::detection {
namespace {

constexpr size_t kThresholds = 10, kRecallPoints = 101, kMostDetections = 100;

struct AreaRange {
  double low, high;

  [[nodiscard]] bool holds(double area) const { return area >= low && area <= high; }
};

constexpr std::array<AreaRange, 4> kAreaRanges{{{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}}};

struct CocoFigure {
  const char* name;
  bool recall;
  size_t range, detections = kMostDetections, first_threshold = 0, thresholds = kThresholds;
};

constexpr std::array<CocoFigure, 12> kCocoFigures{{{"box_ap", false, 0},
                                                   {"box_ap50", false, 0, kMostDetections, 0, 1},
                                                   {"box_ap75", false, 0, kMostDetections, 5, 1},
                                                   {"box_ap_small", false, 1},
                                                   {"box_ap_medium", false, 2},
                                                   {"box_ap_large", false, 3},
                                                   {"box_ar1", true, 0, 1},
                                                   {"box_ar10", true, 0, 10},
                                                   {"box_ar100", true, 0},
                                                   {"box_ar_small", true, 1},
                                                   {"box_ar_medium", true, 2},
                                                   {"box_ar_large", true, 3}}};

double area_of(const Rectangle& box) { return box[2] * box[3]; }

double common_area(const Rectangle& a, const Rectangle& b) {
  const auto along = [&](size_t k) {
    return std::max(0.0, std::min(a.at(k) + a.at(k + 2), b.at(k) + b.at(k + 2)) - std::max(a.at(k), b.at(k)));
  };
  return along(0) * along(1);
}

enum class Verdict : uint8_t { kFalse, kTrue, kIgnored };

struct Judged {
  double score;
  size_t rank;  ///< Among the detections of its class in its image.
  std::array<Verdict, kThresholds> verdicts;
};

/// All that is known of one class in one range of areas.
struct Tally {
  int64_t truths = 0;
  std::vector<Judged> detections;
};

/// One class in one image. The detections are in order of falling score.
struct Scene {
  std::vector<const LabelledBox*> truth;
  std::vector<const ScoredBox*> detections;
};

/// The free truth that overlaps most, the later one of equals. An ignored one comes only after all others.
std::optional<size_t> best_truth(std::span<const double> overlaps, const std::vector<bool>& ignored,
                                 const std::vector<bool>& taken, double threshold) {
  std::optional<size_t> best;
  for (size_t t = 0; t < overlaps.size(); ++t) {
    if (taken[t] || overlaps[t] < threshold) continue;
    if (!best || std::pair(!ignored[t], overlaps[t]) >= std::pair(!ignored[*best], overlaps[*best])) best = t;
  }
  return best;
}

void judge(const Scene& scene, const std::vector<double>& overlaps, const AreaRange& range, Tally& tally) {
  const size_t count = scene.truth.size(), first = tally.detections.size();
  std::vector<bool> ignored(count);
  for (size_t t = 0; const LabelledBox* box : scene.truth)
    ignored[t++] = box->crowd || box->difficult || !range.holds(box->area.value_or(area_of(box->box)));
  tally.truths += std::ranges::count(ignored, false);
  for (size_t d = 0; d < scene.detections.size(); ++d) tally.detections.push_back({scene.detections[d]->score, d});
  for (size_t step = 0; step < kThresholds; ++step) {
    const double threshold = 0.5 + static_cast<double>(step) * ((0.95 - 0.5) / 9);
    std::vector<bool> taken(count);
    for (size_t d = 0; d < scene.detections.size(); ++d) {
      const auto match = best_truth(std::span(overlaps).subspan(d * count, count), ignored, taken, threshold);
      if (match) taken[*match] = !scene.truth[*match]->crowd;
      const bool counts = match ? !ignored[*match] : range.holds(area_of(scene.detections[d]->box));
      tally.detections[first + d].verdicts.at(step) =
          counts ? static_cast<Verdict>(match.has_value()) : Verdict::kIgnored;
    }
  }
}

void add_scene(Scene scene, std::array<Tally, kAreaRanges.size()>& tallies) {
  std::ranges::stable_sort(scene.detections, std::greater(), &ScoredBox::score);
  scene.detections.resize(std::min(scene.detections.size(), kMostDetections));
  std::vector<double> overlaps;
  for (const ScoredBox* found : scene.detections) {
    for (const LabelledBox* truth : scene.truth) {
      const double common = common_area(found->box, truth->box);
      overlaps.push_back(truth->crowd && common > 0 ? common / area_of(found->box)
                                                    : intersection_over_union(found->box, truth->box));
    }
  }
  for (size_t range = 0; range < tallies.size(); ++range)
    judge(scene, overlaps, kAreaRanges.at(range), tallies.at(range));
}

/// At one threshold. The detections are in order of falling score.
double measure_figure(const Tally& tally, const CocoFigure& figure, size_t step) {
  std::vector<double> recalls, precisions;
  double right = 0, counted = 0;
  for (const Judged& detection : tally.detections) {
    const Verdict verdict = detection.verdicts.at(step);
    if (detection.rank >= figure.detections || verdict == Verdict::kIgnored) continue;
    right += verdict == Verdict::kTrue ? 1 : 0;
    recalls.push_back(right / static_cast<double>(tally.truths));
    precisions.push_back(right / (++counted + 0x1p-52));
  }
  if (figure.recall) return right / static_cast<double>(tally.truths);
  std::inclusive_scan(precisions.rbegin(), precisions.rend(), precisions.rbegin(),
                      [](double a, double b) { return std::max(a, b); });
  precisions.push_back(0);
  double total = 0;
  for (size_t k = 0; k < kRecallPoints; ++k)
    total += precisions[std::ranges::lower_bound(recalls, static_cast<double>(k) * 0.01) - recalls.begin()];
  return total / kRecallPoints;
}

}  // namespace

double intersection_over_union(const Rectangle& a, const Rectangle& b) {
  const double common = common_area(a, b);
  return common > 0 ? common / (area_of(a) + area_of(b) - common) : 0;
}

std::vector<Metric> coco_metrics() {
  std::vector<Metric> metrics(kCocoFigures.size());
  std::ranges::transform(kCocoFigures, metrics.begin(),
                         [](const CocoFigure& figure) { return Metric{figure.name, true}; });
  return metrics;
}

Json score_boxes(std::vector<ScoredImage> images, const std::map<int64_t, std::string>& classes) {
  std::ranges::stable_sort(images, {}, [](const ScoredImage& image) { return std::tie(image.id, image.id_as_text); });
  std::map<int64_t, std::array<Tally, kAreaRanges.size()>> tallies;
  for (const ScoredImage& image : images) {
    std::map<int64_t, Scene> scenes;
    for (const LabelledBox& box : image.truth) scenes[box.label].truth.push_back(&box);
    for (const ScoredBox& box : image.detections) scenes[box.label].detections.push_back(&box);
    for (auto& [label, scene] : scenes) add_scene(std::move(scene), tallies[label]);
  }
  for (auto& [label, by_range] : tallies) {
    for (Tally& tally : by_range) std::ranges::stable_sort(tally.detections, std::greater(), &Judged::score);
  }
  Json figures, by_class = Json::object();
  for (const CocoFigure& figure : kCocoFigures) {
    std::vector<double> values;
    for (const auto& [label, name] : classes) {
      const Tally& tally = tallies[label].at(figure.range);
      if (tally.truths == 0) continue;
      double total = 0;
      for (size_t i = 0; i < figure.thresholds; ++i) total += measure_figure(tally, figure, figure.first_threshold + i);
      values.push_back(total / static_cast<double>(figure.thresholds));
      if (&figure < &kCocoFigures[2]) by_class[name][figure.name] = values.back();
    }
    figures[figure.name] =
        values.empty() ? -1 : std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  }
  figures["by_class"] = by_class;
  return figures;
}

}  // namespace lockstep::detection
