// The head for one class per sample. Its outputs are a logit for each class, and its loss is the cross-entropy.
#pragma once

#include "heads/head.h"

namespace lockstep {

class OneClassHead : public Head {
 public:
  struct Options {
    std::vector<std::string> classes;
    bool scores_top5 = false;  ///< Whether it has the metric "top5_accuracy".
  };

  /// Smoothing and class weights need int64 labels.
  OneClassHead(HeadLoss loss, Options options) : Head(std::move(loss)), options_(std::move(options)) {}

  [[nodiscard]] Tensor summed_loss(const Tensor& outputs, const Tensor& labels) const override;
  [[nodiscard]] Tensor count_correct(const Tensor& outputs, const Tensor& labels) const override;
  [[nodiscard]] TensorMap evaluate(const Tensor& outputs, const Tensor& labels, RowsFor purpose) const override;
  [[nodiscard]] std::vector<Metric> metrics() const override;
  [[nodiscard]] Json score(const TensorMap& rows) const override;
  [[nodiscard]] ResultColumns columns(const TensorMap& rows) const override;
  void illustrate(const Evaluated& evaluated, const DrawSample& draw_sample, ReportFigures& figures) const override;

 private:
  [[nodiscard]] Tensor plain_losses(const Tensor& outputs, const Tensor& labels) const;
  void show_worst_mistakes(const Evaluated& evaluated, const DrawSample& draw_sample, ReportFigures& figures) const;

  Options options_;
};

}  // namespace lockstep
