#include "tasks/detection/logs/pick_metrics.h"

#include <cmath>

#include "core/console.h"
#include "core/text.h"

namespace lockstep::detection {
namespace {

constexpr int kMainTolerance = 5;
constexpr std::array kTolerances{kMainTolerance, 3, 9};  // Centimetres.

using PickList = std::vector<const PlanePick*>;
using PickPair = std::pair<const PlanePick*, const PlanePick*>;

/// Both lists are in order of depth. On a line some best pairing has no crossings, so this is an alignment, and only
/// the pairs within the tolerance are visited.
std::vector<PickPair> pair_by_depth(const PickList& truth, const PickList& found, double tolerance) {
  struct Chain {
    int64_t pairs = 0;
    double error = 0;
    int64_t last = -1;  ///< In `links`.

    [[nodiscard]] bool beats(const Chain& other) const {
      return pairs > other.pairs || (pairs == other.pairs && error < other.error);
    }
  };
  std::vector<std::pair<PickPair, int64_t>> links;
  std::vector<Chain> best(1);  // Of the truth so far, with the first j of `found`. The last stands for all later ones.
  size_t first = 0;
  for (const PlanePick* pick : truth) {
    while (first < found.size() && pick->depth - found[first]->depth > tolerance) ++first;
    size_t end = first;
    while (end < found.size() && found[end]->depth - pick->depth <= tolerance) ++end;
    best.resize(end + 1, Chain(best.back()));
    Chain before = best[first];
    for (size_t j = first; j < end; ++j) {
      const Chain longer{before.pairs + 1, before.error + std::abs(found[j]->depth - pick->depth), std::ssize(links)};
      links.emplace_back(PickPair{pick, found[j]}, before.last);
      before = best[j + 1];
      if (best[j].beats(best[j + 1])) best[j + 1] = best[j];
      if (longer.beats(best[j + 1])) best[j + 1] = longer;
    }
  }
  std::vector<PickPair> pairs;
  for (int64_t link = best.back().last; link >= 0; link = links[link].second) pairs.push_back(links[link].first);
  return pairs;
}

struct PickCounts {
  double pairs = 0, truth = 0, found = 0;

  [[nodiscard]] Json figures(int centimetres) const {
    const auto share = [&](double whole) { return pairs > 0 ? pairs / whole : 0; };
    return {{fmt::format("f1_{}cm", centimetres), share((truth + found) / 2)},
            {fmt::format("precision_{}cm", centimetres), share(found)},
            {fmt::format("recall_{}cm", centimetres), share(truth)}};
  }
};

Json errors_of(const std::vector<PickPair>& pairs) {
  std::array<double, 5> sums{};
  for (const auto& [truth, found] : pairs) {
    const double dip = std::abs(found->dip - truth->dip),
                 azimuth = std::abs(std::remainder(found->azimuth - truth->azimuth, 360));
    const std::array<double, 5> values{std::abs(found->depth - truth->depth), dip, azimuth, dip <= 3 ? 1.0 : 0.0,
                                       azimuth <= 15 ? 1.0 : 0.0};
    std::ranges::transform(sums, values, sums.begin(), std::plus());
  }
  for (double& sum : sums) sum /= static_cast<double>(pairs.size());
  return {{"depth_error", sums[0]},
          {"dip_error", sums[1]},
          {"azimuth_error", sums[2]},
          {"dip_within_3", sums[3]},
          {"azimuth_within_15", sums[4]}};
}

}  // namespace

std::vector<Metric> pick_metrics() {
  std::vector<Metric> metrics;
  const Json figures = score_picks({}, {});
  for (const auto& [name, value] : figures.items()) {
    if (value.is_number()) metrics.push_back({name, !name.ends_with("_error")});
  }
  return metrics;
}

Json score_picks(const std::vector<PlanePick>& truth, const std::vector<PlanePick>& predicted) {
  std::map<std::pair<std::string, std::string>, std::array<PickList, 2>> lists;
  for (const PlanePick& pick : truth) lists[{pick.name, pick.well}][0].push_back(&pick);
  for (const PlanePick& pick : predicted) lists[{pick.name, pick.well}][1].push_back(&pick);
  Json figures, by_class = Json::object();
  std::vector<PickPair> main_pairs;
  for (const int centimetres : kTolerances) {
    std::map<std::string, PickCounts> counts;
    PickCounts all;
    for (auto& [key, sides] : lists) {
      for (PickList& side : sides) std::ranges::stable_sort(side, {}, &PlanePick::depth);
      constexpr double kRounding = 1e-9;  // So that 2450.05 is within 5 cm of 2450.
      const auto pairs = pair_by_depth(sides[0], sides[1], centimetres / 100.0 + kRounding);
      if (centimetres == kMainTolerance) main_pairs.insert(main_pairs.end(), pairs.begin(), pairs.end());
      for (PickCounts* tally : {&all, &counts[key.first]}) {
        tally->pairs += static_cast<double>(pairs.size());
        tally->truth += static_cast<double>(sides[0].size());
        tally->found += static_cast<double>(sides[1].size());
      }
    }
    figures.update(all.figures(centimetres));
    for (const auto& [name, tally] : counts) by_class[name].update(tally.figures(centimetres));
  }
  figures.update(errors_of(main_pairs));
  figures["by_class"] = by_class;
  return figures;
}

Json score_pick_files(const fs::path& truth_path, const fs::path& predictions_path, double min_score) {
  std::vector<PlanePick> truth = read_picks(File::on_disk(truth_path, truth_path.string()), "");
  std::vector<PlanePick> predicted = read_picks(File::on_disk(predictions_path, predictions_path.string()), "");
  std::erase_if(predicted, [&](const PlanePick& pick) { return pick.score < min_score; });
  std::set<std::string> wells;
  for (const auto* side : {&truth, &predicted}) {
    for (const PlanePick& pick : *side) wells.insert(pick.well);
  }
  if (wells.erase("") > 0) {
    if (wells.size() > 1)
      throw InputError("one file has picks of {} wells, so the other needs a column 'well' too", wells.size());
    for (auto* side : {&truth, &predicted}) {
      for (PlanePick& pick : *side) pick.well.clear();
    }
  }
  for (const auto& [member, noun] : {std::pair(&PlanePick::well, "well"), std::pair(&PlanePick::name, "class")}) {
    std::set<std::string> unknown;
    for (const PlanePick& pick : predicted) unknown.insert(pick.*member);
    for (const PlanePick& pick : truth) unknown.erase(pick.*member);
    if (!unknown.empty())
      warn("the truth has no picks of the {} {}", noun, list_some({unknown.begin(), unknown.end()}, 5));
  }
  return {{"samples", truth.size()}, {"metrics", score_picks(truth, predicted)}};
}

}  // namespace lockstep::detection
