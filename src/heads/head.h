// A head gives a network's outputs [N, K] their meaning: the loss, the metrics, the columns of the results and the
// figures in the report. There are three: one_class.h, several_labels.h and regression.h. They know nothing of the
// input, so images and graphs share them. head_task.h makes the parts of a task from one.
#pragma once

#include "heads/metrics.h"
#include "heads/result_columns.h"
#include "models/own/own_loss.h"
#include "task/illustrator.h"

namespace lockstep {

struct HeadLoss {
  std::string name;    ///< As `loss.name` has it.
  const OwnLoss& own;  ///< The user's module, if the name is one.

  // These two apply only to classes and labels, and only in training.
  double label_smoothing = 0;
  Tensor class_weights;  ///< [K] on the device; undefined if all are 1.
};

/// Labels are floats [N, targets], with NaN for those that are not known. Classes that are all known may also be int64
/// [N].
class Head {
 public:
  explicit Head(HeadLoss loss) : loss(std::move(loss)) {}
  Head(const Head&) = delete;
  Head& operator=(const Head&) = delete;
  virtual ~Head() = default;

  /// The training loss, summed over the known labels.
  [[nodiscard]] virtual Tensor summed_loss(const Tensor& outputs, const Tensor& labels) const = 0;

  /// How many of the known labels the outputs get right. It is undefined for regression.
  [[nodiscard]] virtual Tensor count_correct(const Tensor& /*outputs*/, const Tensor& /*labels*/) const { return {}; }

  /// Rows for the functions below. With predictions they have "output": probabilities or amounts, as doubles. Unless
  /// `labels` is undefined they have "loss": the plain loss of each label, which is 0 where it is not known.
  [[nodiscard]] virtual TensorMap evaluate(const Tensor& outputs, const Tensor& labels, RowsFor purpose) const = 0;

  /// All but the loss. The first is the default for choosing the best weights.
  [[nodiscard]] virtual std::vector<Metric> metrics() const = 0;

  /// The rows of an ensemble, from its members' rows with predictions. They have no "loss".
  [[nodiscard]] virtual TensorMap combine(const std::vector<TensorMap>& members) const;

  // For the functions below, a scorer has added "truth" to the rows of labelled data. That is the labels in their own
  // units.

  /// All metrics but the loss, for any resample of the rows.
  [[nodiscard]] virtual Rescorer rescorer(const TensorMap& rows) const = 0;

  /// The metrics of the best model that ignores its input, and what it "predicts".
  [[nodiscard]] virtual Json baseline(const TensorMap& rows) const = 0;

  [[nodiscard]] virtual ResultColumns columns(const TensorMap& rows) const = 0;

  /// `draw_sample` is empty if the samples cannot be drawn.
  virtual void illustrate(const Evaluated& evaluated, const DrawSample& draw_sample, ReportFigures& figures) const = 0;

  const HeadLoss loss;
};

/// True where a label is known. NaN is the one number that differs from itself, and this takes one kernel.
inline Tensor known_labels(const Tensor& labels) { return labels.eq(labels); }

/// A user's loss of each label, in the type of `outputs`, with 0 where it is not known. `targets` are the labels as
/// that loss takes them.
inline Tensor masked_own_loss(const OwnLoss& own, const Tensor& outputs, const Tensor& labels, const Tensor& targets) {
  return at::where(known_labels(labels), own(outputs.type_as(labels), targets).view_as(labels), 0).type_as(outputs);
}

}  // namespace lockstep
