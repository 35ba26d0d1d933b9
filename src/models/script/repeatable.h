#pragma once

namespace lockstep {

/// LibTorch's gradients of adaptive pooling and of bilinear and bicubic resizing add with atomics on a GPU, and so
/// refuse the deterministic mode. Users' modules often have these layers. This gives them gradients that repeat in that
/// mode.
void use_repeatable_gradients();

}  // namespace lockstep
