// Activation checkpointing: a layer keeps only its input, and runs again in the backward pass.
#pragma once

#include "models/layers.h"

namespace lockstep {

/// `layer(x)`, with the same gradients. `parameters` are all that the layer uses.
Tensor recomputed(const Layer& layer, const Tensor& x, const std::vector<Tensor>& parameters);

/// Whether this is a layer's second run, which must leave running statistics alone.
bool is_recomputing();

/// What `draw` returns; in a layer's second run, what it returned in the first.
Tensor drawn_once(const std::function<Tensor()>& draw);

}  // namespace lockstep
