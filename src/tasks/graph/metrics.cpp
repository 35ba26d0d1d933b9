#include "tasks/graph/metrics.h"

#include <cmath>

#include "heads/ranking.h"

namespace lockstep::graph {
namespace {

Json score_target(TargetType type, const Tensor& values, const Tensor& predictions) {
  const auto mean = [](const Tensor& x) { return x.to(at::kDouble).mean().item<double>(); };
  if (type == TargetType::kRegression)
    return {{"rmse", std::sqrt(mean((predictions - values).square()))}, {"mae", mean((predictions - values).abs())}};
  if (type == TargetType::kMulticlass) return {{"accuracy", mean(predictions == values)}};
  const Ranking ranking = score_ranking(predictions, values == 1);
  return {{"roc_auc", ranking.roc_auc},
          {"average_precision", ranking.average_precision},
          {"accuracy", mean((predictions > 0) == values)}};
}

}  // namespace

Tensor summed_loss(const std::string& name, const Tensor& outputs, const Tensor& y, const Tensor& known) {
  Tensor losses;
  if (name == "cross_entropy") {
    // A product with one-hot rows, since the gradient of a gather is a scatter.
    const Tensor chosen = y == at::arange(outputs.size(1), y.options());
    losses = -(outputs.log_softmax(1) * chosen).sum(1, /*keepdim=*/true);
  } else if (name == "bce") {
    losses = at::binary_cross_entropy_with_logits(outputs, y, {}, {}, at::Reduction::None);
  } else {
    losses = name == "l1" ? (outputs - y).abs() : (outputs - y).square();
  }
  return (losses * known).sum();
}

Json score_targets(const DataOptions& options, const Tensor& values, const Tensor& predictions,
                   const std::vector<std::string>& unscored) {
  Json by_target;
  for (int64_t target = 0; target < values.size(1); ++target) {
    const Tensor known = values.select(1, target).isfinite();
    Json& own = by_target[options.targets->at(target)] =
        score_target(type_of(options), values.select(1, target).masked_select(known),
                     predictions.select(1, target).masked_select(known));
    // Errors in different units can be averaged only as shares of their targets' deviations.
    if (type_of(options) != TargetType::kRegression || values.size(1) == 1 || !options.target_std) continue;
    for (const std::string error : {"rmse", "mae"})
      own["scaled_" + error] = own.at(error).get<double>() / options.target_std->at(target);
  }
  Json scores = by_target.front();
  if (by_target.size() == 1) return scores;
  for (const auto& [metric, mean] : scores.items()) mean = mean_where_defined(by_target, metric, unscored);
  scores["by_target"] = by_target;
  return scores;
}

}  // namespace lockstep::graph
