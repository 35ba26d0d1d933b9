// Scores a graph network by its head. Its rows also have "place", which finds each graph in the set.
#pragma once

#include "heads/head_scorer.h"
#include "tasks/graph/data/graph_set.h"

namespace lockstep::graph {

class GraphScorer : public HeadScorer {
 public:
  /// With `two_classes`, the one output is a binary target's whose two classes have names, and each gets its
  /// probability.
  GraphScorer(std::shared_ptr<const Head> head, const GraphSet& graphs, bool two_classes)
      : HeadScorer(std::move(head),
                   [this](const TensorMap& batch) { return graphs_.values().index_select(0, places_in(batch).cpu()); }),
        graphs_(graphs),
        two_classes_(two_classes) {}

  [[nodiscard]] TensorMap evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const override {
    const Tensor outputs = model.forward(batch).at("output").to(at::kDouble);
    TensorMap rows = rows_of(outputs, batch, purpose);
    if (two_classes_ && rows.contains("output")) rows["output"] = at::cat({-outputs, outputs}, /*dim=*/1).sigmoid();
    rows["place"] = places_in(batch);
    return rows;
  }

 private:
  [[nodiscard]] Tensor places_in(const TensorMap& batch) const { return graphs_.maps().rows(batch, kGraph).origin; }

  const GraphSet& graphs_;
  bool two_classes_;
};

}  // namespace lockstep::graph
