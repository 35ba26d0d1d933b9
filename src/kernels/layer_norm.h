// Layer norm, fused with the dropout, the residual sum and the casts that surround it in a transformer.
#pragma once

#include "kernels/dropout.h"

namespace lockstep {

/// A transformer's tokens, in the three forms that the next sublayer takes.
struct Tokens {
  Tensor stream;  ///< The residual stream, to which the sublayer's result is added.
  Tensor plain;   ///< The same numbers, for a matrix product. On a GPU they have autocast's type already.
  Tensor placed;  ///< `plain` plus the position embeddings, or undefined if there are none.

  /// Makes the three forms with ATen calls.
  static Tokens of(const Tensor& x, const Tensor& positions) {
    return {x, x, positions.defined() ? x + positions : Tensor()};
  }
};

/// The terms that are added to a layer norm's input and to its output. The tensors may be undefined.
struct TokenTerms {
  Tensor branch;  ///< Added to the input, after `dropout`.
  Dropout dropout;
  Tensor positions;  ///< Added to the output. Shaped like the tokens of one sample, or of all.
};

struct LayerNorm {
  Tensor weight, bias;
  double epsilon;

  /// Normalises over the last axis. The result has the weights' type, so that a residual stream stays in full
  /// precision.
  Tensor operator()(const Tensor& x) const {
    return apply(x, /*other=*/{}, weight.scalar_type(), backend_for(Kernel::kLayerNorm, x));
  }

  /// Normalises over the channels of each pixel of [N, C, H, W]. The result has the type of `x`.
  [[nodiscard]] Tensor over_channels(const Tensor& x) const {
    return apply(x.permute({0, 2, 3, 1}), /*other=*/{}, x.scalar_type(), backend_for(Kernel::kLayerNorm, x))
        .permute({0, 3, 1, 2});
  }

  /// Normalises x + other over the last axis, and returns it in `type`. `other` may be undefined.
  [[nodiscard]] Tensor apply(const Tensor& x, const Tensor& other, at::ScalarType type, Backend backend) const;

  /// Does all that lies between two sublayers of a transformer. On a GPU this is one launch.
  [[nodiscard]] Tokens tokens(const Tensor& x, const TokenTerms& terms, Backend backend) const;
};

}  // namespace lockstep
