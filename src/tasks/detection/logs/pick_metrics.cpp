#include "tasks/detection/logs/pick_metrics.h"

#include <cmath>

#include "core/console.h"
#include "core/text.h"
#include "task/bootstrap.h"

namespace lockstep::detection {
namespace {

constexpr int kMainTolerance = 5;
constexpr std::array kTolerances{kMainTolerance, 3, 9};  // Centimetres.

using PickList = std::vector<const PlanePick*>;
using PickPair = std::pair<const PlanePick*, const PlanePick*>;  // A true pick and a predicted one.

/// Finds the most pairs within `tolerance`, and among such pairings the one with the least error in depth. Both lists
/// are in order of depth.
///
/// On a line some best pairing has no crossings, so this is a sequence alignment by dynamic programming. It keeps one
/// row of the table, and visits only the pairs within the tolerance.
std::vector<PickPair> pair_by_depth(const PickList& truth, const PickList& found, double tolerance) {
  struct Link {
    PickPair pair;
    int64_t previous;  ///< An index into `links`, or -1.
  };

  /// A pairing, as a linked list.
  struct Chain {
    int64_t pairs = 0;
    double error = 0;
    int64_t last = -1;  ///< An index into `links`, or -1.

    [[nodiscard]] bool beats(const Chain& other) const {
      return pairs > other.pairs || (pairs == other.pairs && error < other.error);
    }
  };

  std::vector<Link> links;
  // best[j] pairs the true picks so far with the first j of `found`. The last element stands for all greater j too.
  std::vector<Chain> best(1);
  size_t first = 0;
  for (const PlanePick* pick : truth) {
    // The predictions from `first` to `end` are within the tolerance of this pick.
    while (first < found.size() && pick->depth - found[first]->depth > tolerance) ++first;
    size_t end = first;
    while (end < found.size() && found[end]->depth - pick->depth <= tolerance) ++end;
    best.resize(end + 1, Chain(best.back()));

    Chain before = best[first];  // What best[j] was without this pick.
    for (size_t j = first; j < end; ++j) {
      const Chain longer{.pairs = before.pairs + 1,
                         .error = before.error + std::abs(found[j]->depth - pick->depth),
                         .last = std::ssize(links)};
      links.push_back({.pair = {pick, found[j]}, .previous = before.last});
      before = best[j + 1];
      if (best[j].beats(best[j + 1])) best[j + 1] = best[j];
      if (longer.beats(best[j + 1])) best[j + 1] = longer;
    }
  }

  std::vector<PickPair> pairs;
  for (int64_t link = best.back().last; link >= 0; link = links[link].previous) pairs.push_back(links[link].pair);
  return pairs;
}

/// The picks of one class in one well, each list in order of depth.
struct WellPicks {
  PickList truth, found;
};

struct PickCounts {
  double pairs = 0, truth = 0, found = 0;

  void add(const PickCounts& other, double times = 1) {
    pairs += times * other.pairs;
    truth += times * other.truth;
    found += times * other.found;
  }

  [[nodiscard]] Json metrics(int centimetres) const {
    const auto share = [&](double whole) { return pairs > 0 ? pairs / whole : 0; };
    return {{fmt::format("f1_{}cm", centimetres), share((truth + found) / 2)},
            {fmt::format("precision_{}cm", centimetres), share(found)},
            {fmt::format("recall_{}cm", centimetres), share(truth)}};
  }
};

/// The counts of one class.
using CountsByRow = std::map<int32_t, PickCounts>;

void count_by_row(const WellPicks& picks, const std::vector<PickPair>& pairs, CountsByRow& counts) {
  for (const PlanePick* pick : picks.truth) ++counts[pick->row].truth;
  for (const PlanePick* pick : picks.found) ++counts[pick->row].found;
  for (const auto& [truth, found] : pairs) {
    --counts[found->row].found;
    counts[truth->row].add({.pairs = 1, .found = 1});
  }
}

struct PairErrors {
  int32_t row;
  double depth, dip, azimuth;
};

/// Returns the mean errors of the pairs. They are NaN if there are no pairs.
Json errors_of(const std::vector<PairErrors>& pairs, Draws draws) {
  double depth_errors = 0, dip_errors = 0, azimuth_errors = 0;
  double count = 0, close_dips = 0, close_azimuths = 0;
  for (const auto& [row, depth, dip, azimuth] : pairs) {
    const double times = draws[row];
    count += times;
    depth_errors += times * depth;
    dip_errors += times * dip;
    azimuth_errors += times * azimuth;
    if (dip <= 3) close_dips += times;
    if (azimuth <= 15) close_azimuths += times;
  }

  return {{"depth_error", depth_errors / count},
          {"dip_error", dip_errors / count},
          {"azimuth_error", azimuth_errors / count},
          {"dip_within_3", close_dips / count},
          {"azimuth_within_15", close_azimuths / count}};
}

/// All that pairing the picks has found.
struct Pairings {
  std::map<int, std::map<std::string, CountsByRow>> counts;  ///< By tolerance, and then by class.
  std::vector<PairErrors> errors;                            ///< Of the pairs within the main tolerance.
};

Pairings pair_picks(const std::vector<PlanePick>& truth, const std::vector<PlanePick>& predicted) {
  std::map<std::pair<std::string, std::string>, WellPicks> by_class_and_well;
  for (const PlanePick& pick : truth) by_class_and_well[{pick.name, pick.well}].truth.push_back(&pick);
  for (const PlanePick& pick : predicted) by_class_and_well[{pick.name, pick.well}].found.push_back(&pick);
  for (auto& [key, picks] : by_class_and_well) {
    std::ranges::stable_sort(picks.truth, {}, &PlanePick::depth);
    std::ranges::stable_sort(picks.found, {}, &PlanePick::depth);
  }

  Pairings pairings;
  for (const int centimetres : kTolerances) {
    constexpr double kRounding = 1e-9;  // So that 2450.05 is within 5 cm of 2450.
    auto& by_class = pairings.counts[centimetres];
    for (const auto& [key, picks] : by_class_and_well) {
      const auto pairs = pair_by_depth(picks.truth, picks.found, centimetres / 100.0 + kRounding);
      count_by_row(picks, pairs, by_class[key.first]);
      if (centimetres != kMainTolerance) continue;

      for (const auto& [real, found] : pairs) {
        pairings.errors.push_back({.row = real->row,
                                   .depth = std::abs(found->depth - real->depth),
                                   .dip = std::abs(found->dip - real->dip),
                                   .azimuth = std::abs(std::remainder(found->azimuth - real->azimuth, 360))});
      }
    }
  }
  return pairings;
}

Json score_pairings(const Pairings& pairings, Draws draws) {
  Json metrics;
  Json by_class = Json::object();
  for (const int centimetres : kTolerances) {
    PickCounts all;
    for (const auto& [name, by_row] : pairings.counts.at(centimetres)) {
      PickCounts of_class;
      for (const auto& [row, counts] : by_row) of_class.add(counts, draws[row]);
      all.add(of_class);
      if (of_class.truth + of_class.found > 0) by_class[name].update(of_class.metrics(centimetres));
    }
    metrics.update(all.metrics(centimetres));
  }

  metrics.update(errors_of(pairings.errors, draws));
  metrics["by_class"] = by_class;
  return metrics;
}

/// If one file names no wells, all picks must be of one well, and the other file's name for it is dropped.
void align_well_names(std::vector<PlanePick>& truth, std::vector<PlanePick>& predicted) {
  std::set<std::string> wells;
  for (const PlanePick& pick : truth) wells.insert(pick.well);
  for (const PlanePick& pick : predicted) wells.insert(pick.well);
  if (!wells.contains("")) return;

  wells.erase("");
  if (wells.size() > 1) {
    throw InputError("one file has picks of {} wells, so the other needs a column 'well' too", wells.size());
  }
  for (PlanePick& pick : truth) pick.well.clear();
  for (PlanePick& pick : predicted) pick.well.clear();
}

/// Warns of the values of `member` that only the predictions have. `noun` says what they are.
void warn_of_unknown(const std::vector<PlanePick>& truth, const std::vector<PlanePick>& predicted,
                     std::string PlanePick::* member, const char* noun) {
  std::set<std::string> unknown;
  for (const PlanePick& pick : predicted) unknown.insert(pick.*member);
  for (const PlanePick& pick : truth) unknown.erase(pick.*member);
  if (unknown.empty()) return;

  warn("the truth has no picks of the {} {}", noun, list_some({unknown.begin(), unknown.end()}, 5));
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
  int32_t last_row = 0;
  for (const auto* picks : {&truth, &predicted}) {
    for (const PlanePick& pick : *picks) last_row = std::max(last_row, pick.row);
  }
  return score_pairings(pair_picks(truth, predicted), each_once(last_row + 1));
}

Rescorer rescore_picks(const std::vector<PlanePick>& truth, const std::vector<PlanePick>& predicted) {
  return [pairings = pair_picks(truth, predicted)](Draws draws) { return score_pairings(pairings, draws); };
}

Json score_pick_files(const fs::path& truth_path, const fs::path& predictions_path, double min_score) {
  std::vector<PlanePick> truth = read_picks(File::on_disk(truth_path, truth_path.string()), /*well=*/"");
  std::vector<PlanePick> predicted =
      read_picks(File::on_disk(predictions_path, predictions_path.string()), /*well=*/"");
  std::erase_if(predicted, [&](const PlanePick& pick) { return pick.score < min_score; });

  align_well_names(truth, predicted);
  warn_of_unknown(truth, predicted, &PlanePick::well, "well");
  warn_of_unknown(truth, predicted, &PlanePick::name, "class");
  return {{"samples", truth.size()}, {"metrics", score_picks(truth, predicted)}};
}

}  // namespace lockstep::detection
