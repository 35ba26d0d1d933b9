#include "tasks/nuclei/scoring/metrics.h"

#include "tasks/nuclei/scoring/tally.h"

namespace lockstep::nuclei {
namespace {

/// 0 where there is nothing on either side.
Tensor panoptic_quality(const Tensor& tallies) {
  const std::vector<Tensor> t = tallies.unbind(-1);
  return (t[kIouSum] / (t[kOverlapped] + (t[kSpurious] + t[kMissed]) / 2)).nan_to_num();
}

/// The mean over the tissues of the mean over their tiles. NaN is left out.
Tensor by_tissue(const Tensor& of_tiles, const Tensor& tissues) {
  std::vector<Tensor> means;
  for (const Tensor& tissue : std::get<0>(at::_unique(tissues)).unbind())
    means.push_back(of_tiles.index({tissues == tissue}).nanmean());
  return at::stack(means).nanmean();
}

Tensor r_squared(const Tensor& truth, const Tensor& found) {
  const Tensor left = (truth - found).square().sum(0), spread = (truth - truth.mean(0)).square().sum(0);
  return at::where(spread > 0, 1 - left / spread, (left == 0).type_as(left));
}

}  // namespace

std::vector<Metric> nuclei_metrics() {
  std::vector<Metric> metrics;
  for (const char* name :
       {"mpq_plus", "pq", "mpq", "bpq", "class_mpq", "f1", "binary_f1", "balanced_accuracy", "mcc", "dice", "count_r2"})
    metrics.push_back({name, true});
  metrics.insert(metrics.end(), {{"hausdorff", false}, {"loss", false}});
  return metrics;
}

Json score_tallies(const Tensor& tallies, const Tensor& tissues, const std::vector<std::string>& classes,
                   const std::vector<std::string>& unscored) {
  // 1 for each class that counts in the means, and NaN for the others.
  const Tensor counts_in_mean = at::ones(std::ssize(classes), tallies.options());
  for (int64_t k = 0; k < std::ssize(classes); ++k) {
    if (std::ranges::count(unscored, classes[k]) > 0) counts_in_mean[k] = NAN;
  }

  const std::vector<Tensor> each = tallies.unbind(2), all = tallies.sum(0).unbind(1);
  const Tensor tiles = panoptic_quality(tallies),
               with_truth = tiles.masked_fill(each[kOverlapped] + each[kMissed] == 0, NAN);
  const Tensor &tp = all[kTruePositives], &fp = all[kFalsePositives], &fn = all[kFalseNegatives],
               &tn = all[kTrueNegatives];
  // Each has a value for all nuclei, and then one a class.
  const std::vector<std::pair<const char*, Tensor>> figures{
      {"mpq_plus", panoptic_quality(tallies.sum(0))},
      {"class_mpq", with_truth.nanmean(0)},
      {"f1", 2 * tp / (2 * tp + fp + fn)},
      {"balanced_accuracy", (tp / (tp + fn) + tn / (tn + fp)) / 2},
      {"mcc", (tp * tn - fp * fn) / ((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)).sqrt()},
      {"dice", all[kDiceSum] / tp},
      {"hausdorff", all[kHausdorffSum] / tp},
      {"count_r2", r_squared(each[kTrueCount], each[kFoundCount])}};
  Json result = {{"pq", tiles.select(1, 0).mean().item<double>()},
                 {"mpq_plus", 0},
                 {"binary_f1", figures[2].second[0].item<double>()}};
  result["bpq"] = by_tissue(with_truth.select(1, 0), tissues).item<double>();
  result["mpq"] = by_tissue((with_truth.slice(1, 1) * counts_in_mean).nanmean(1), tissues).item<double>();
  Json by_class;
  for (const auto& [name, values] : figures) {
    const bool of_all_pairs = std::set<std::string_view>{"dice", "hausdorff"}.contains(name);
    result[name] = (of_all_pairs ? values[0] : (values.slice(0, 1) * counts_in_mean).nanmean()).item<double>();
    for (int64_t k = 0; k < std::ssize(classes); ++k) by_class[classes[k]][name] = values[k + 1].item<double>();
  }
  result["by_class"] = by_class;
  return result;
}

}  // namespace lockstep::nuclei
