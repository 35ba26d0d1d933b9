// Deterministic gradients for some layers that users' modules often have. On a GPU, LibTorch's gradients of adaptive
// pooling and of bilinear and bicubic resizing add with atomics, and so refuse to run in deterministic mode.
#pragma once

namespace lockstep {

/// Registers replacements for those gradients with the dispatcher, once. They take effect only in deterministic mode.
void use_repeatable_gradients();

}  // namespace lockstep
