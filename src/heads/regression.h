// The head for regression, with an output for each target. It is trained on standardised targets, by the squared
// ("mse") or the absolute ("l1") error. Its predictions and metrics are in the targets' own units.
#pragma once

#include "data/target_scaling.h"
#include "heads/head.h"

namespace lockstep {

class RegressionHead : public Head {
 public:
  /// `scaling` is settled, and outlives the head.
  RegressionHead(HeadLoss loss, TargetNames targets, const TargetScaling& scaling)
      : Head(std::move(loss)), targets_(std::move(targets)), scaling_(scaling) {}

  [[nodiscard]] Tensor summed_loss(const Tensor& outputs, const Tensor& labels) const override;
  [[nodiscard]] TensorMap evaluate(const Tensor& outputs, const Tensor& labels, RowsFor purpose) const override;
  [[nodiscard]] std::vector<Metric> metrics() const override;
  [[nodiscard]] Rescorer rescorer(const TensorMap& rows) const override;
  [[nodiscard]] Json baseline(const TensorMap& rows) const override;
  [[nodiscard]] ResultColumns columns(const TensorMap& rows) const override;
  void illustrate(const Evaluated& evaluated, const DrawSample& draw_sample, ReportFigures& figures) const override;

 private:
  [[nodiscard]] Tensor losses(const Tensor& outputs, const Tensor& labels) const;
  [[nodiscard]] Json score_each(const Tensor& truth, const Tensor& predicted) const;

  TargetNames targets_;
  const TargetScaling& scaling_;
};

}  // namespace lockstep
