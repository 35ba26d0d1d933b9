#pragma once

#include "core/tensor_map.h"

namespace lockstep {

/// Dropout in training, drawn from the device's generator. On CPU, ATen draws one element at a time on one thread,
/// which takes a sixth of a GINE step; here each row has its own keyed stream, and `share` is rounded to 16 bits.
Tensor dropout_rows(const Tensor& x, double share);

}  // namespace lockstep
