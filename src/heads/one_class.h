// The head for one class per sample. Its outputs are a logit for each class, and its loss is the cross-entropy.
#pragma once

#include "data/dataset.h"
#include "heads/head.h"

namespace lockstep {

/// The keys of this head in the section `eval`.
struct ClassScoresConfig : Section {
  using Section::Section;

  /// The positive one of two `classes`. With more, there is none.
  [[nodiscard]] std::optional<int64_t> positive_among(const std::vector<std::string>& classes) const;

  /// For a model with another head, on which that key would have no effect.
  void refuse_positive_class(const std::string& reason) const {
    if (positive_class) scope()["positive_class"].refuse("it has no effect here, since " + reason);
  }

  std::optional<std::string> positive_class = optional<std::string>(
      "positive_class", {},
      "Of two classes, the one that sensitivity, precision and F1 are about. By default it is the one that is not "
      "called normal, healthy, benign or the like, or else the second.");
  int64_t auc_classes = option<int64_t>(
      "auc_classes", 100, at_least(0),
      "ROC-AUC and average precision are computed for up to this many classes, since they keep every probability of "
      "every sample in memory.",
      OnResume::kAllow);
};

/// Whether the sizes of the classes differ so much that plain accuracy would mislead.
bool is_imbalanced(const Splits& splits, const std::function<std::vector<int64_t>(const SampleIds&)>& class_counts);

class OneClassHead : public Head {
 public:
  struct Options {
    std::vector<std::string> classes;
    bool scores_top5 = false;  ///< Whether it has the metric "top5_accuracy".
    bool imbalanced = false;   ///< If so, the balanced accuracy is the default metric.
  };

  /// Smoothing and class weights need int64 labels.
  OneClassHead(HeadLoss loss, Options options, const ClassScoresConfig& config);

  [[nodiscard]] Tensor summed_loss(const Tensor& outputs, const Tensor& labels) const override;
  [[nodiscard]] Tensor count_correct(const Tensor& outputs, const Tensor& labels) const override;
  [[nodiscard]] TensorMap evaluate(const Tensor& outputs, const Tensor& labels, RowsFor purpose) const override;
  [[nodiscard]] std::vector<Metric> metrics() const override;
  [[nodiscard]] TensorMap combine(const std::vector<TensorMap>& members) const override;
  [[nodiscard]] Rescorer rescorer(const TensorMap& rows) const override;
  [[nodiscard]] Json baseline(const TensorMap& rows) const override;
  [[nodiscard]] ResultColumns columns(const TensorMap& rows) const override;
  void illustrate(const Evaluated& evaluated, const DrawSample& draw_sample, ReportFigures& figures) const override;

 private:
  [[nodiscard]] Tensor plain_losses(const Tensor& outputs, const Tensor& labels) const;
  [[nodiscard]] TensorMap rows_to_score(const Tensor& log_probabilities, const Tensor& labels) const;
  void show_reliability(const Tensor& truth, const Tensor& output, ReportFigures& figures) const;
  void show_worst_mistakes(const Evaluated& evaluated, const DrawSample& draw_sample, ReportFigures& figures) const;

  Options options_;
  std::optional<int64_t> positive_;
  bool is_ranked_;  // Whether it has ROC-AUC and average precision.
};

}  // namespace lockstep
