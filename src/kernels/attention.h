#pragma once

#include "core/tensor_map.h"

namespace lockstep {

struct AttentionOptions {
  int64_t heads;
  Tensor seen;         ///< [N, 1, 1, keys], true for each key that may be attended to. Undefined for all.
  double dropout = 0;  ///< Of the weights.
};

/// Scaled dot-product attention on [N, tokens, width], where the heads lie side by side in the width.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options);

/// The twin, in ATen. It draws the same dropout.
Tensor plain_attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options);

}  // namespace lockstep
