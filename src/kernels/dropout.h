#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// Dropout in training, drawn from the device's generator. On CPU, ATen draws one element at a time on one thread,
/// which takes a sixth of a GINE step; here each row has its own keyed stream, and `share` is rounded to 16 bits.
Tensor dropout_rows(const Tensor& x, double share);

/// One use of dropout, which a kernel can apply as it writes. With no `key`, it is `dropout_rows`.
struct Dropout {
  double share = 0;
  Tensor key;  ///< One int64 on the device. An element's draw is a hash of this and its place.

  /// In ATen.
  Tensor operator()(const Tensor& x) const;

  /// For a kernel, which needs a key unless the share is 0.
  [[nodiscard]] kernels::DropoutMask mask() const;
};

/// The uses of dropout in one forward pass. Where `kernel` will apply them, their keys are drawn many at a time.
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
