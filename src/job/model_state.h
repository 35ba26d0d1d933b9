// A model's tensors on the device. They are views of one flat buffer, so that the gradient sum, the optimizer and the
// moving average each work on one tensor.
#pragma once

#include <string>
#include <vector>

#include "core/flat_layout.h"
#include "job/precision.h"
#include "job/run_config.h"

namespace lockstep {

/// Copies `source` into `target` by name. Refuses, naming `file`, unless names and shapes agree.
void copy_tensors(const TensorMap& source, const TensorMap& target, const std::string& file);

/// The buffer holds the trained parameters group by group, and then the float buffers. Its layout depends on the model
/// alone, never on the ranks.
class ModelState {
 public:
  /// A group of parameters, and where it lies in the flat buffer.
  struct Range : ParameterGroup {
    int64_t begin, end;
    FlatLayout layout;  ///< Of its parameters, counted from `begin`.
  };

  /// Moves the task's tensors to the device.
  ModelState(const Task& task, const RunConfig& config, at::Device device);

  [[nodiscard]] const Precision& precision() const { return precision_; }
  [[nodiscard]] TensorMap conform(const TensorMap& batch) const {
    return precision_.conform(batch, format_, takes_float64_);
  }

  [[nodiscard]] const FlatLayout& layout() const { return layout_; }
  [[nodiscard]] const std::vector<Range>& groups() const { return groups_; }
  [[nodiscard]] const Tensor& flat() const { return flat_; }
  [[nodiscard]] Tensor parameters() const { return flat_.slice(0, 0, groups_.back().end); }
  [[nodiscard]] Tensor buffers() const { return flat_.slice(0, groups_.back().end); }

  /// Every `num_batches_tracked`. The engine counts for them.
  [[nodiscard]] const Tensor& counters() const { return counters_; }

  /// What a forward pass may change: the float buffers as one tensor, and each buffer of integers once.
  [[nodiscard]] TensorMap changed_by_forward() const;

  /// The parameters that take gradients, by name.
  [[nodiscard]] const TensorMap& trained() const { return trained_; }

  /// The model's tensors under their names, with those in the flat buffer taken from `flat`, which has its layout.
  [[nodiscard]] TensorMap weights(const Tensor& flat) const;
  [[nodiscard]] TensorMap weights() const { return weights(flat_); }

  /// The objective's state, as views of `flat`, under names that no model tensor has.
  [[nodiscard]] TensorMap objective_state(const Tensor& flat) const;

 private:
  void lay_out_parameters(const std::vector<TrainedParameter>& parameters, const RunConfig& config);
  void move_into_flat_buffer(const TensorMap& buffers, at::Device device);
  void gather_counters(const std::vector<Tensor>& counters, at::Device device);

  Precision precision_;
  at::MemoryFormat format_;
  bool takes_float64_;
  FlatLayout layout_;
  std::vector<Range> groups_;
  Tensor flat_, counters_;
  TensorMap trained_, model_;
};

}  // namespace lockstep
