// Multi-head attention, by our kernel on the CPU and by ATen elsewhere.
#pragma once

#include "core/tensor_map.h"

namespace lockstep {

struct AttentionOptions {
  int64_t heads;
  Tensor seen;          ///< [N, 1, 1, keys], true for each key that may be attended to. Undefined for all.
  double dropout = 0;   ///< The dropout rate of the attention weights.
  bool causal = false;  ///< Whether a query attends only to the keys up to its own place. Not with `seen`.

  /// Whether the CPU kernel makes its dropout mask by a hash, which is faster than the twin's draws but not the same.
  bool hashes_dropout = false;
};

/// Scaled dot-product attention on [N, tokens, width], where the heads lie side by side in the width.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options);

/// The ATen twin of `attention`. It draws the same dropout mask, unless that is hashed.
Tensor plain_attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options);

}  // namespace lockstep
