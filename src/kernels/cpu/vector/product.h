// Large matrix products on all workers, in the two forms that linear layers and convolutions need.
#pragma once

#include "kernels/cpu/vector/block_product.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {

/// A matrix with one row per sample or pixel. It is either `stored` in memory or, if `gather` is set, gathered a block
/// at a time.
struct SampleRows {
  Matrix stored{};
  c10::function_ref<void(Range rows, Range columns, float* to, int64_t to_stride)> gather;

  /// Returns a block of the matrix. `buffer` must have room for `buffer_size` floats.
  [[nodiscard]] Matrix block(Range rows, Range columns, float* buffer) const {
    if (!gather) return stored.from(rows.first, columns.first);
    gather(rows, columns, buffer, columns.count + kLanes);
    return {buffer, columns.count + kLanes};
  }

  /// The floats that a gathered block needs. Each row may be written one vector past its end.
  [[nodiscard]] int64_t buffer_size(int64_t rows, int64_t columns) const {
    return gather ? rows * (columns + kLanes) : 0;
  }
};

/// Computes out = a b, where `b` is [depth, columns] and one of its strides is 1.
void multiply(ProductShape shape, const SampleRows& a, const Matrix& b, const Destination& out);

/// Computes the contiguous out = a^T b, where `a` is [depth, rows] and `b` is [depth, columns]. This is the gradient of
/// a weight. Unless it is null, `column_sums` gets the sums of the columns of `a`, which are the gradient of the bias.
void multiply_over_samples(ProductShape shape, const Matrix& a, const SampleRows& b, float* out, float* column_sums);

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
