// The last phase of a step: unscale and clip the gradients, update the weights, and move the buffers and the average.
#pragma once

#include <optional>
#include <vector>

#include "device/device.h"
#include "job/model_state.h"
#include "kernels/verdict.h"

namespace lockstep {

/// Whether to skip a step is decided on the device. A skipped step changes nothing but the loss scale.
class Updater {
 public:
  Updater(const RunConfig& config, const Model& network, ModelState& model, const Device& device);

  /// Sends the rates of the step that follows `clock` to the device, and returns the first group's.
  double set_rates(const Clock& clock);

  /// What the loss is multiplied by before the backward pass; undefined unless fp16.
  [[nodiscard]] const Tensor& loss_scale() const { return loss_scale_; }

  /// `changes` holds the summed gradients, then the summed changes of the buffers, in the model's layout.
  /// While `frozen`, the groups that start frozen are left alone.
  /// Returns [3]: the gradient's norm, 1 if the step was skipped, and the loss scale that it used.
  Tensor apply(const Tensor& changes, const Tensor& losses, int64_t micro_batches, bool frozen);

  /// The moving average, in the model's layout; undefined if it is off.
  [[nodiscard]] const Tensor& average() const { return average_; }

  /// The optimizer's tensors and the loss scale, by name.
  [[nodiscard]] TensorMap state() const;

  /// All that it keeps, in whole tensors. Those that this run does not use are undefined.
  [[nodiscard]] std::vector<Tensor> tensors() const;

 private:
  void clip_units(const Tensor& gradients, double share) const;
  void update_group(int64_t number, const Tensor& gradients, const Tensor& divisor, const Verdict& verdict);
  void move_average_of(int64_t begin, int64_t end, const Tensor& skip) const;
  [[nodiscard]] double average_share() const { return 1 - config_.train.ema_decay.value_or(1); }

  const RunConfig& config_;
  const Model& network_;
  ModelState& model_;
  const Device& device_;
  std::vector<Tensor> moments_;  // One for each of the optimizer's state names.
  Tensor rates_, updates_;       // One element per group.
  Tensor loss_scale_, steps_at_scale_, average_;
};

}  // namespace lockstep
