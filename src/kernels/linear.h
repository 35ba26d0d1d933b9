// The linear layers of all built-in networks.
#pragma once

#include "kernels/dropout.h"

namespace lockstep {

struct LinearOptions {
  Tensor added;  ///< Shaped like the result, and added before the ReLU. May be undefined.
  bool relu = false;

  /// One int32, for [rows, C]: the later rows are padding, whose results nothing may use. Undefined if there is none.
  Tensor used_rows;

  Dropout dropout;  ///< After the ReLU, and only with one.
};

/// x weight^T + bias on the last axis; `bias` may be undefined. The CPU's kernel does no arithmetic on padding.
Tensor linear_layer(const Tensor& x, const Tensor& weight, const Tensor& bias, const LinearOptions& options = {});

}  // namespace lockstep
