// The head for labels that are each present or absent, of which a sample may have several or none. Its outputs are a
// logit for each label, and its loss is the binary cross-entropy.
#pragma once

#include "heads/head.h"

namespace lockstep {

/// The key of this head in the section `eval`.
struct LabelAccuracyConfig : Section {
  using Section::Section;

  /// Settles it. Returns whether it is the micro average.
  bool settle_is_micro() { return average.settle("macro") == "micro"; }

  Auto<std::string> average = automatic<std::string>(
      "accuracy_average", one_of({"macro", "micro"}),
      "With several yes-or-no labels, whether accuracy is the mean of the labels' own accuracies, or the share of all "
      "known answers that are right; macro, like the other metrics.");
};

class SeveralLabelsHead : public Head {
 public:
  struct Options {
    TargetNames labels;
    bool micro_accuracy = false;

    /// Whether each label's own metrics stand under "by_label", even if there is only one. Otherwise several labels
    /// have theirs under "by_target".
    bool lists_by_label = false;

    /// If the one label is a choice between two named classes, the one that counts as present.
    std::optional<std::string> positive_class;
  };

  SeveralLabelsHead(HeadLoss loss, Options options) : Head(std::move(loss)), options_(std::move(options)) {}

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
  [[nodiscard]] Json score_tallies(const std::vector<LabelTally>& tallies) const;

  Options options_;
};

}  // namespace lockstep
