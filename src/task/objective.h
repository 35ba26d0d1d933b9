// The second part of a task: the loss that it is trained by.
#pragma once

#include <string>
#include <vector>

#include "core/tensor_map.h"

namespace lockstep {

/// One micro-batch's share of a step's loss. The shares of all micro-batches add up to the step's values.
struct Loss {
  Tensor terms;            ///< [terms], already weighted. The loss is their plain sum.
  Tensor running_metrics;  ///< [running metrics]; undefined if there are none.
};

/// A loss is a sum divided by a count, such as the number of known labels. The count is taken over the whole step, on
/// all ranks, so the result does not depend on how the step's samples are cut into micro-batches.
///
/// `count` and `loss` are captured, and so follow the same rules as `Model::forward`.
class Objective {
 public:
  struct Description {
    std::vector<std::string> terms;            ///< The names of the loss terms.
    std::vector<std::string> running_metrics;  ///< What is logged beside the training loss, such as the accuracy.

    /// How many numbers `count` returns. With 0 it is not called, and the count is the number of samples in the step.
    int64_t count_size = 0;

    /// Float tensors that `loss` updates in place, such as a class prior. Like the model's buffers, they move once a
    /// step, to their mean over the micro-batches. Checkpoints hold them, and weights files do not.
    TensorMap state;
  };

  explicit Objective(Description description) : description(std::move(description)) {}
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;
  virtual ~Objective() = default;

  /// int64 [count_size]: how many labels, boxes or pixels one prepared micro-batch has.
  [[nodiscard]] virtual Tensor count(const TensorMap& /*batch*/) const { return {}; }

  /// `outputs` are those of the model on `batch`, and `counts` are the totals over the whole step.
  [[nodiscard]] virtual Loss loss(const TensorMap& outputs, const TensorMap& batch, const Tensor& counts) const = 0;

  const Description description;
};

}  // namespace lockstep
