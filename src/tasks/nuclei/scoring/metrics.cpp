#include "tasks/nuclei/scoring/metrics.h"

#include "tasks/nuclei/scoring/tally.h"

namespace lockstep::nuclei {
namespace {

/// Panoptic quality: the sum of the matches' IoUs over TP + (FP + FN) / 2. It is 0 where neither side has a nucleus.
Tensor panoptic_quality(const Tensor& tallies) {
  const std::vector<Tensor> t = tallies.unbind(-1);
  return (t[kIouSum] / (t[kOverlapped] + (t[kSpurious] + t[kMissed]) / 2)).nan_to_num();
}

/// Averages the tiles of each tissue, and then the tissues, as PanNuke does. NaN is left out.
Tensor mean_over_tissues(const Tensor& of_tiles, const Tensor& tissues) {
  std::vector<Tensor> means;
  for (const Tensor& tissue : std::get<0>(at::_unique(tissues)).unbind()) {
    means.push_back(of_tiles.index({tissues == tissue}).nanmean());
  }
  return at::stack(means).nanmean();
}

/// R2 of each column. Where the truth is constant, it is 1 for a perfect prediction and otherwise 0.
Tensor r_squared(const Tensor& truth, const Tensor& found) {
  const Tensor residual = (truth - found).square().sum(0);
  const Tensor total = (truth - truth.mean(0)).square().sum(0);
  return at::where(total > 0, 1 - residual / total, (residual == 0).type_as(residual));
}

/// A metric that is reported for each class.
struct ClassMetric {
  const char* name;
  Tensor values;                 ///< [1 + classes]: first with the classes ignored, and then for each class.
  bool ignores_classes = false;  ///< Whether its overall value is the first, and not the mean over the classes.
};

}  // namespace

std::vector<Metric> nuclei_metrics() {
  std::vector<Metric> metrics;
  for (const char* name : {"mpq_plus", "pq", "mpq", "bpq", "class_mpq", "f1", "binary_f1", "balanced_accuracy", "mcc",
                           "dice", "count_r2", "precision", "recall", "binary_precision", "binary_recall"}) {
    metrics.push_back({.name = name, .higher_is_better = true});
  }
  metrics.push_back({.name = "hausdorff", .higher_is_better = false});
  metrics.push_back({.name = "loss", .higher_is_better = false});
  return metrics;
}

Json score_tallies(const Tensor& tallies, const Tensor& tissues, const std::vector<std::string>& classes,
                   const std::vector<std::string>& unscored) {
  // This factor is 1 for each class that counts in the means, and NaN for the others.
  const Tensor counts_in_mean = at::ones(std::ssize(classes), tallies.options());
  for (int64_t k = 0; k < std::ssize(classes); ++k) {
    if (std::ranges::count(unscored, classes[k]) > 0) counts_in_mean[k] = NAN;
  }

  const std::vector<Tensor> per_tile = tallies.unbind(2);       // Each is [tiles, 1 + classes].
  const std::vector<Tensor> summed = tallies.sum(0).unbind(1);  // Each is [1 + classes].
  const Tensor tile_pq = panoptic_quality(tallies);
  const Tensor pq_where_present = tile_pq.masked_fill(per_tile[kOverlapped] + per_tile[kMissed] == 0, NAN);

  const Tensor& tp = summed[kTruePositives];
  const Tensor& fp = summed[kFalsePositives];
  const Tensor& fn = summed[kFalseNegatives];
  const Tensor& tn = summed[kTrueNegatives];
  const Tensor f1 = 2 * tp / (2 * tp + fp + fn);

  // A class that is never predicted has a precision of 0, as in scikit-learn, unless it is not there at all.
  const Tensor precision = (tp / (tp + fp).clamp_min(1)).masked_fill(f1.isnan(), NAN);
  const Tensor recall = tp / (tp + fn);
  const std::vector<ClassMetric> class_metrics{
      {.name = "mpq_plus", .values = panoptic_quality(tallies.sum(0))},
      {.name = "class_mpq", .values = pq_where_present.nanmean(0)},
      {.name = "f1", .values = f1},
      {.name = "balanced_accuracy", .values = (recall + tn / (tn + fp)) / 2},
      {.name = "mcc", .values = (tp * tn - fp * fn) / ((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)).sqrt()},
      {.name = "dice", .values = summed[kDiceSum] / tp, .ignores_classes = true},
      {.name = "hausdorff", .values = summed[kHausdorffSum] / tp, .ignores_classes = true},
      {.name = "count_r2", .values = r_squared(per_tile[kTrueCount], per_tile[kFoundCount])},
      {.name = "precision", .values = precision},
      {.name = "recall", .values = recall}};

  // "mpq_plus" gets its value below. It is listed here to fix its place in the order of the keys.
  Json result = {
      {"pq", tile_pq.select(1, 0).mean().item<double>()}, {"mpq_plus", 0}, {"binary_f1", f1[0].item<double>()}};
  result["bpq"] = mean_over_tissues(pq_where_present.select(1, 0), tissues).item<double>();
  result["mpq"] = mean_over_tissues((pq_where_present.slice(1, 1) * counts_in_mean).nanmean(1), tissues).item<double>();

  Json by_class;
  for (const auto& [name, values, ignores_classes] : class_metrics) {
    const Tensor overall = ignores_classes ? values[0] : (values.slice(0, 1) * counts_in_mean).nanmean();
    result[name] = overall.item<double>();
    for (int64_t k = 0; k < std::ssize(classes); ++k) by_class[classes[k]][name] = values[k + 1].item<double>();
  }
  result["binary_precision"] = precision[0].item<double>();
  result["binary_recall"] = recall[0].item<double>();

  for (int64_t k = 0; k < std::ssize(classes); ++k) by_class[classes[k]]["nuclei"] = (tp + fn)[k + 1].item<int64_t>();
  result["by_class"] = by_class;
  return result;
}

}  // namespace lockstep::nuclei
