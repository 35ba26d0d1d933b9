#include "heads/head_scorer.h"

#include "task/bootstrap.h"

namespace lockstep {

std::vector<Metric> HeadScorer::metrics() const {
  std::vector<Metric> metrics = head->metrics();
  metrics.push_back({.name = "loss", .higher_is_better = false});
  return metrics;
}

TensorMap HeadScorer::evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const {
  return rows_of(model.forward(batch).at("output"), batch, purpose);
}

TensorMap HeadScorer::rows_of(const Tensor& outputs, const TensorMap& batch, RowsFor purpose) const {
  if (!batch.contains("labels")) return head->evaluate(outputs, /*labels=*/{}, purpose);

  TensorMap rows = head->evaluate(outputs, batch.at("labels"), purpose);
  rows["truth"] = truth_of_(batch);
  return rows;
}

Json HeadScorer::score(const TensorMap& rows) const {
  const Tensor& truth = rows.at("truth");
  Json metrics = Json::object();
  if (rows.contains("loss"))
    metrics["loss"] = rows.at("loss").to(at::kDouble).masked_select(known_labels(truth)).mean().item<double>();

  metrics.update(head->rescorer(rows)(each_once(truth.size(0))));
  metrics["baseline"] = head->baseline(rows);
  return metrics;
}

Rescorer HeadScorer::rescorer(const TensorMap& rows) const {
  Rescorer of_head = head->rescorer(rows);
  if (!rows.contains("loss")) return of_head;

  // Each sample's summed loss, and its number of known labels.
  const auto by_sample = [](const Tensor& values) {
    return values.reshape({values.size(0), -1}).sum(1, false, at::kDouble);
  };
  const Tensor sums = at::stack({by_sample(rows.at("loss")), by_sample(known_labels(rows.at("truth")))}, /*dim=*/1);

  return [of_head = std::move(of_head), sums](Draws draws) {
    const auto of_sample = sums.accessor<double, 2>();
    double loss = 0, labels = 0;
    for (int64_t i = 0; i < std::ssize(draws); ++i) {
      loss += draws[i] * of_sample[i][0];
      labels += draws[i] * of_sample[i][1];
    }

    Json metrics = of_head(draws);
    metrics["loss"] = loss / labels;
    return metrics;
  };
}

}  // namespace lockstep
