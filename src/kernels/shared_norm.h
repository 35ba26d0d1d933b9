// Batch norm whose statistics cover the samples of all ranks, like PyTorch's SyncBatchNorm.
#pragma once

#include <functional>

#include "kernels/norm_act.h"

namespace lockstep {

/// While an object of this class lives, batch norms that train on this thread take their statistics over all ranks.
class NormSharing {
 public:
  /// Sums a tensor over the ranks, in place. An empty function turns sharing off.
  using Sum = std::function<void(const Tensor&)>;

  explicit NormSharing(Sum sum);
  NormSharing(const NormSharing&) = delete;
  NormSharing& operator=(const NormSharing&) = delete;
  ~NormSharing();

  static const Sum& current();

 private:
  Sum before_;
};

/// Applies training-mode batch norm to [N, C, H, W]. The forward and the backward pass each call `sum` once.
Tensor shared_batch_norm(const Tensor& x, const BatchNormState& norm, const NormSharing::Sum& sum);

}  // namespace lockstep
