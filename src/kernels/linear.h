// The linear layer that all built-in networks use, fused with the residual, the ReLU and the dropout that may follow
// it.
#pragma once

#include "kernels/dropout.h"

namespace lockstep {

struct LinearOptions {
  Tensor added;  ///< Shaped like the result, and added before the ReLU. May be undefined.
  bool relu = false;

  /// For an input of [rows, C], one int32 that counts the rows in use. The later rows are padding, whose results
  /// nothing may use. It is undefined if there is no padding.
  Tensor used_rows;

  Dropout dropout;  ///< Follows the ReLU, and needs one.
};

/// Computes x weight^T + bias on the last axis. `bias` may be undefined. The CPU kernel does no arithmetic on padding.
Tensor linear_layer(const Tensor& x, const Tensor& weight, const Tensor& bias, const LinearOptions& options = {});

}  // namespace lockstep
