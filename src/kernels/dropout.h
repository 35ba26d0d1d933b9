// Dropout that the fused kernels can apply as they write. Its mask is a hash of a key and the element's index, so it is
// never stored. `share` is the dropout rate throughout.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// Applies dropout for training, drawn from the device's generator. On the CPU, ATen draws one element at a time on one
/// thread, which takes a sixth of a GINE step. So there each row gets its own keyed stream, and `share` is rounded to
/// 16 bits.
Tensor dropout_rows(const Tensor& x, double share);

/// One use of dropout. With a `key` a kernel can apply it, and without one it is `dropout_rows`.
struct Dropout {
  double share = 0;
  Tensor key;  ///< One int64 on the device, which is hashed with each element's index.

  /// Applies this dropout with ATen calls.
  Tensor operator()(const Tensor& x) const;

  /// Describes this dropout to a kernel. It needs a key unless `share` is 0.
  [[nodiscard]] kernels::DropoutMask mask() const;
};

/// Hands out the uses of dropout in one forward pass. If `kernel` will apply them, their keys are drawn many at a time.
class Dropouts {
 public:
  Dropouts(double share, Kernel kernel, const Tensor& like)
      : share_(share), keyed_(share > 0 && backend_for(kernel, like) == Backend::kKernel), device_(like.device()) {}

  Dropout next();

 private:
  double share_;
  bool keyed_;
  at::Device device_;
  std::vector<Tensor> keys_;
};

}  // namespace lockstep
