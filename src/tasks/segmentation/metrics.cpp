#include "tasks/segmentation/metrics.h"

namespace lockstep::segmentation {
namespace {

/// The metrics of each class, as [classes].
struct ClassScores {
  explicit ClassScores(const Tensor& tally) {
    const std::vector<Tensor> rows = tally.to(at::kDouble).unbind();
    const Tensor &truth = rows[0], &found = rows[1], &both = rows[2];
    iou = both / (truth + found - both);
    dice = 2 * both / (truth + found);
    precision = (both / found.clamp_min(1)).masked_fill(dice.isnan(), NAN);  // 0 if it is missed, as in scikit-learn.
    recall = both / truth;
    accuracy = (both.sum() / truth.sum()).item<double>();
  }

  Tensor iou, dice, precision, recall;
  double accuracy;
};

/// `counts_in_mean` is 1 for a class that does, and NaN for the others.
Json overall_scores(const ClassScores& scores, const Tensor& counts_in_mean, bool has_background) {
  const auto mean = [&](const Tensor& values, int64_t first) {
    return (values * counts_in_mean).slice(0, first).nanmean().item<double>();
  };

  Json result = {{"iou", mean(scores.iou, 0)}, {"dice", mean(scores.dice, 0)}};
  if (has_background) {
    result["foreground_dice"] = mean(scores.dice, 1);
    result["foreground_iou"] = mean(scores.iou, 1);
  }
  result.update(
      {{"accuracy", scores.accuracy}, {"precision", mean(scores.precision, 0)}, {"recall", mean(scores.recall, 0)}});
  return result;
}

/// The tally of a model that gives every pixel the most common class.
Tensor tally_of_majority(const Tensor& tally) {
  const int64_t commonest = tally[0].argmax().item<int64_t>();
  Tensor trivial = at::zeros_like(tally);
  trivial[0] = tally[0];
  trivial[1][commonest] = tally[0].sum();
  trivial[2][commonest] = tally[0][commonest];
  return trivial;
}

}  // namespace

std::vector<Metric> segmentation_metrics(const MasksConfig& data) {
  std::vector<Metric> metrics;
  for (const std::string name :
       {"iou", "dice", "foreground_dice", "foreground_iou", "accuracy", "precision", "recall"}) {
    if (data.first_foreground() == 1 || !name.starts_with("foreground"))
      metrics.push_back({name, /*higher_is_better=*/true});
  }
  metrics.push_back({.name = "loss", .higher_is_better = false});
  return metrics;
}

Tensor tally_pixels(const Tensor& truth, const Tensor& found, int64_t classes) {
  const auto count = [&](const Tensor& map) { return map.flatten().bincount({}, 1 + classes).slice(0, 1); };
  return at::stack({count(truth), count(found * (truth > 0)), count(truth * (truth == found))});
}

Json score_tally(const Tensor& tally, const MasksConfig& data, const std::vector<std::string>& unscored) {
  const std::vector<std::string>& classes = *data.classes;
  const ClassScores scores(tally);
  const Tensor counts_in_mean = at::ones_like(scores.iou);

  Json by_class;
  for (int64_t k = 0; k < std::ssize(classes); ++k) {
    if (std::ranges::count(unscored, classes[k]) > 0) counts_in_mean[k] = NAN;
    by_class[classes[k]] = {{"iou", scores.iou[k].item<double>()},
                            {"dice", scores.dice[k].item<double>()},
                            {"precision", scores.precision[k].item<double>()},
                            {"recall", scores.recall[k].item<double>()},
                            {"pixels", tally[0][k].item<int64_t>()}};
  }

  const bool has_background = data.first_foreground() == 1;
  Json result = overall_scores(scores, counts_in_mean, has_background);
  result["by_class"] = by_class;
  result["baseline"] = overall_scores(ClassScores(tally_of_majority(tally)), counts_in_mean, has_background);
  return result;
}

}  // namespace lockstep::segmentation
