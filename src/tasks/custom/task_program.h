// The program of a custom task. python/lockstep/own/task.py names its outputs:
//
//   value/loss/NAME, value/metric/NAME   the mean over the batch, or the sum if there is a count
//   count/loss/NAME, count/metric/NAME   what that sum is to be divided by
//   prediction/NAME                      a row for each sample
//   model/NAME                           a number that depends on the same fields as the model's output does
#pragma once

#include "models/own/module.h"

namespace lockstep::custom {

inline constexpr const char* kPredictions = "prediction/";

/// In a batch, beside the program's fields: the numbers of its samples, and an empty tensor that the engine gives the
/// run's precision.
inline constexpr const char* kSampleIds = "lockstep/id";
inline constexpr const char* kLike = "lockstep/like";

/// A loss term or a metric.
struct Measure {
  std::string name;
  std::string value, count;  ///< The names of its outputs. `count` is empty if it is a mean over the samples.

  /// Whether the count follows from the batch alone, so that the whole step's can be known before the first pass.
  bool counted_ahead = false;
};

class TaskProgram {
 public:
  /// Refuses a pair whose count depends on the model, since that is more likely a second result than a count.
  explicit TaskProgram(const std::shared_ptr<OwnModule>& module);

  [[nodiscard]] const OwnModule& module() const { return *module_; }

  /// The outputs that `request` names.
  [[nodiscard]] TensorMap run(const program::Request& request, const TensorMap& batch) const;

  /// The same, for before the model has moved to its device. An error gives only the cause.
  [[nodiscard]] TensorMap run_on_host(const program::Request& request, const TensorMap& batch) const {
    return module_->program().run(request, batch, program::Target{});
  }

  /// Why it cannot take a batch of so many samples; empty if it can.
  [[nodiscard]] std::string misfit(bool training, int64_t samples) const;

  /// Whether it applies two-dimensional convolutions, which are faster on channels-last images.
  [[nodiscard]] bool convolves_images() const;

  /// The terms are given for each mode, since one may have a count in only one of them.
  std::vector<Measure> training_terms, terms, metrics;

  /// Whether the loss would change with the way in which a batch is cut into micro-batches.
  bool needs_whole_batches = false;

  std::vector<std::string> predictions;

  /// The fields of a sample that the program reads at all, those that the predictions depend on, and those that the
  /// model is given, which leaves out the labels.
  std::vector<program::Input> fields, fields_to_predict, model_inputs;

 private:
  [[nodiscard]] std::vector<program::Input> fields_read(const std::vector<program::Request>& requests) const;
  [[nodiscard]] bool is_counted_ahead(const Measure& term) const;

  std::shared_ptr<ExportedModule> module_;
};

}  // namespace lockstep::custom
