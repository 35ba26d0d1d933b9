// Our kernels, behind the arguments of the ATen operators that they stand in for. Each returns an undefined tensor if
// it cannot take what it is given, and ATen's calls then run in its place.
#pragma once

#include "kernels/activation.h"
#include "program/graph.h"

namespace lockstep::program {

using StandIn = std::function<Tensor(const Values&)>;

/// For conv1d and conv2d.
Tensor convolution_stand_in(const Values& values, bool relu);
Tensor transposed_convolution_stand_in(const Values& values);
Tensor linear_stand_in(const Values& values, bool relu);

/// After batch_norm's arguments comes the residual, or None. With `owns_input`, nothing else needs the input.
Tensor batch_norm_stand_in(const Values& values, Activation activation, bool owns_input);
Tensor group_norm_stand_in(const Values& values, bool relu);
Tensor layer_norm_stand_in(const Values& values);

Tensor max_pool_stand_in(const Values& values);
Tensor attention_stand_in(const Values& values);

/// After gelu's arguments come the rate and the `train` of the dropout that follows it.
Tensor gelu_stand_in(const Values& values);

/// After dropout's arguments comes the tensor that its result is added to, or None.
Tensor dropout_stand_in(const Values& values);

}  // namespace lockstep::program
