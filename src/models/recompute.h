// Activation checkpointing: a layer keeps only its input, and runs again in the backward pass.
#pragma once

#include "models/layers.h"

namespace lockstep {

/// Computes `layer(x)` with the same gradients, but saves no activations. `parameters` must be all that the layer uses.
Tensor recomputed(const Layer& layer, const Tensor& x, const std::vector<Tensor>& parameters);

/// Whether this is a layer's second run, which must leave running statistics alone.
bool is_recomputing();

/// Returns the result of `draw`. In a layer's second run, it returns the result from the first run instead.
Tensor drawn_once(const std::function<Tensor()>& draw);

}  // namespace lockstep
