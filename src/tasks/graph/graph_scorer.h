// Scores a graph network by its head. Its rows also have "place", which finds each graph in the set.
#pragma once

#include "heads/head_task.h"
#include "tasks/graph/data/graph_set.h"

namespace lockstep::graph {

class GraphScorer : public Scorer {
 public:
  /// With `two_classes`, the one output is a binary target's whose two classes have names, and each gets its
  /// probability.
  GraphScorer(std::shared_ptr<const Head> head, const GraphSet& graphs, bool two_classes)
      : head_(std::move(head)), graphs_(graphs), two_classes_(two_classes) {}

  [[nodiscard]] std::vector<Metric> metrics() const override { return metrics_with_loss(*head_); }

  [[nodiscard]] TensorMap evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const override {
    const Tensor outputs = model.forward(batch).at("output").to(at::kDouble);
    const bool labelled = batch.contains("labels");
    TensorMap rows = head_->evaluate(outputs, labelled ? batch.at("labels") : Tensor(), purpose);
    if (two_classes_ && rows.contains("output")) rows["output"] = at::cat({-outputs, outputs}, /*dim=*/1).sigmoid();
    rows["place"] = graphs_.maps().rows(batch, kGraph).origin;
    if (!labelled) return rows;

    rows["truth"] = graphs_.values().index_select(0, rows["place"].cpu());
    rows["loss"] = rows["loss"].sum().view(1);
    return rows;
  }

  [[nodiscard]] Json score(const TensorMap& rows) const override {
    const Tensor mean_loss = rows.at("loss").sum() / known_labels(rows.at("truth")).sum();
    Json metrics = {{"loss", mean_loss.item<double>()}};
    metrics.update(head_->score(rows));
    return metrics;
  }

 private:
  std::shared_ptr<const Head> head_;
  const GraphSet& graphs_;
  bool two_classes_;
};

}  // namespace lockstep::graph
