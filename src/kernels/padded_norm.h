#pragma once

#include "kernels/backend.h"
#include "kernels/norm_act.h"

namespace lockstep {

/// Batch norm in training, an optional ReLU and dropout, over the first `used_rows` (one int32, on the device) of
/// [rows, C]. The other rows reach neither statistics nor gradients, and come out as zeros. Fewer than two rows have no
/// statistics of their own: they take the running ones, and leave them as they are.
Tensor padded_norm_act(const Tensor& x, const Tensor& used_rows, const BatchNormState& norm, Activation activation,
                       Backend backend, const Dropout& dropout = {});

}  // namespace lockstep
