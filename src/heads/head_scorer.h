// Scores a model by its head. The model's "output" is [N, K], and a labelled batch has "labels".
#pragma once

#include "heads/head.h"

namespace lockstep {

/// What a labelled batch is scored against.
using TruthOf = std::function<Tensor(const TensorMap& batch)>;

class HeadScorer : public Scorer {
 public:
  HeadScorer(std::shared_ptr<const Head> head, TruthOf truth_of)
      : head(std::move(head)), truth_of_(std::move(truth_of)) {}

  /// The head's metrics, and then the loss.
  [[nodiscard]] std::vector<Metric> metrics() const override;

  [[nodiscard]] TensorMap evaluate(const Model& model, const TensorMap& batch, RowsFor purpose) const override;
  [[nodiscard]] Json score(const TensorMap& rows) const override;
  [[nodiscard]] Rescorer rescorer(const TensorMap& rows) const override;

 protected:
  /// The head's rows of these outputs, with the "truth" if the batch is labelled.
  [[nodiscard]] TensorMap rows_of(const Tensor& outputs, const TensorMap& batch, RowsFor purpose) const;

  std::shared_ptr<const Head> head;

 private:
  TruthOf truth_of_;
};

}  // namespace lockstep
