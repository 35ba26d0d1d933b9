// Batch norm for the padded batches of the graph networks.
#pragma once

#include "kernels/backend.h"
#include "kernels/norm_act.h"

namespace lockstep {

/// Applies training-mode batch norm, an optional ReLU and dropout to the first `used_rows` rows of [rows, C].
/// `used_rows` is one int32 on the device. The other rows reach neither the statistics nor the gradients, and come out
/// as zeros. With fewer than two rows, the running statistics are used and left as they are.
Tensor padded_norm_act(const Tensor& x, const Tensor& used_rows, const BatchNormState& norm, Activation activation,
                       Backend backend, const Dropout& dropout = {});

}  // namespace lockstep
