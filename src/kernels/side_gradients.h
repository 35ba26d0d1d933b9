// Computes the gradients of weights on a second CUDA stream. Nothing in a backward pass waits for them, so they can
// fill the parts of the GPU that the gradients of the activations leave idle. The bits are the same either way.
#pragma once

#include <array>
#include <functional>

#include "core/tensor_map.h"

namespace lockstep {

/// A layer's input and its parameters. The bias may be undefined.
struct LayerInputs {
  Tensor x, weight, bias;
};

/// Returns the gradients of the weight and of the bias, each in its own type. One that is not `wanted` may be left out.
using ParameterGradients =
    std::function<std::array<Tensor, 2>(const Tensor& dy, const Tensor& x, std::array<bool, 2> wanted)>;

/// Returns `y`, which the layer has computed from detached parameters, and connects it to them in the autograd graph.
/// `gradients` gets the gradient of `y` contiguous in `format`.
Tensor with_side_gradients(const Tensor& y, const LayerInputs& layer, at::MemoryFormat format,
                           const ParameterGradients& gradients);

/// Side gradients arrive only at the end of the backward pass. So whoever needs gradients as early as possible turns
/// them off, and they are then computed in their turn on the main stream.
void allow_side_gradients(bool allowed);

}  // namespace lockstep
