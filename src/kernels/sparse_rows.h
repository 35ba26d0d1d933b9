// Gathers and segment sums over the graphs of a batch, as products with constant sparse matrices. The gradient is the
// product with the stored transpose, so neither direction scatters. All tensors of indices are int32.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// The tensors behind `kernels::BatchRows`, which describes them.
struct BatchRows {
  Tensor origin, graph, shift;
};

/// The tensors behind `kernels::SetLinks`. `weight` is float64 or undefined.
struct SetLinks {
  Tensor start, column, weight;
};

/// Chooses the backend of the sparse operations. Their twins read values back, so the CPU always takes a loop, which is
/// a plain one where its kernels do not apply.
inline Backend sparse_backend_for(const Tensor& x) {
  if (x.scalar_type() == at::kFloat) return loop_unless_on_gpu(Kernel::kRowSums, x);
  return x.is_cpu() ? Backend::kLoop : Backend::kTwin;
}

/// A linear map between two kinds of rows of a batch.
struct SparseMap {
  BatchRows target, source;
  SetLinks by_target, by_source;  ///< The matrix and its transpose.

  [[nodiscard]] SparseMap transposed() const { return {source, target, by_source, by_target}; }

  /// Maps [source rows, C] to [target rows, C]. Padding is not read, and comes out as zeros.
  Tensor operator()(const Tensor& x) const { return apply(x, sparse_backend_for(x)); }
  [[nodiscard]] Tensor apply(const Tensor& x, Backend backend) const;
};

/// Computes GINE's messages in one pass: for each node, the sum over its edges of relu(the other end's state + the
/// edge's state). `incidence` maps edges to nodes, and links each edge to exactly two.
Tensor edge_messages(const SparseMap& incidence, const Tensor& nodes, const Tensor& edges, Backend backend);

}  // namespace lockstep
