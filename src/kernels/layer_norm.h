#pragma once

#include "kernels/dropout.h"

namespace lockstep {

/// A transformer's tokens, in the three forms that the next sublayer takes.
struct Tokens {
  Tensor stream;  ///< What its result is added to.
  Tensor plain;   ///< The same numbers, for a matrix product. On a GPU they have autocast's type already.
  Tensor placed;  ///< Those plus the positions; undefined without any.

  /// In ATen.
  static Tokens of(const Tensor& x, const Tensor& positions) {
    return {x, x, positions.defined() ? x + positions : Tensor()};
  }
};

/// What joins a layer norm's input and output. The tensors may be undefined.
struct TokenTerms {
  Tensor branch;  ///< Added to the input, after `dropout`.
  Dropout dropout;
  Tensor positions;  ///< Shaped like the tokens of one sample, or of all.
};

struct LayerNorm {
  Tensor weight, bias;
  double epsilon;

  /// Over the last axis. The result is as wide as the weights, as a stream that branches are added to should be.
  Tensor operator()(const Tensor& x) const {
    return apply(x, {}, weight.scalar_type(), backend_for(Kernel::kLayerNorm, x));
  }

  /// Over the channels of each pixel of [N, C, H, W], whose type is kept.
  [[nodiscard]] Tensor over_channels(const Tensor& x) const {
    return apply(x.permute({0, 2, 3, 1}), {}, x.scalar_type(), backend_for(Kernel::kLayerNorm, x))
        .permute({0, 3, 1, 2});
  }

  /// Of x + other, which may be undefined.
  [[nodiscard]] Tensor apply(const Tensor& x, const Tensor& other, at::ScalarType type, Backend backend) const;

  /// All that lies between two sublayers of a transformer, which on a GPU is one launch.
  [[nodiscard]] Tokens tokens(const Tensor& x, const TokenTerms& terms, Backend backend) const;
};

}  // namespace lockstep
