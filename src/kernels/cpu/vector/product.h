// Large matrix products on all workers: the two forms that linear layers and convolutions need.
#pragma once

#include "kernels/cpu/vector/block_product.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {

/// A matrix with a row for each sample or pixel. It lies in memory, or else is gathered a block at a time.
struct SampleRows {
  Matrix stored{};
  c10::function_ref<void(Range rows, Range columns, float* to, int64_t to_stride)> gather;

  /// `buffer` has room for `buffer_size` floats.
  [[nodiscard]] Matrix block(Range rows, Range columns, float* buffer) const {
    if (!gather) return stored.from(rows.first, columns.first);
    gather(rows, columns, buffer, columns.count + kLanes);
    return {buffer, columns.count + kLanes};
  }

  /// A gathered row may be written one vector past its end.
  [[nodiscard]] int64_t buffer_size(int64_t rows, int64_t columns) const {
    return gather ? rows * (columns + kLanes) : 0;
  }
};

/// out = a b, where `b` is [depth, columns] and one of its strides is 1.
void multiply(ProductShape shape, const SampleRows& a, const Matrix& b, const Destination& out);

/// out = a^T b, dense, where `a` is [depth, rows] and `b` is [depth, columns]. This is the gradient of a weight.
/// `column_sums`, unless null, gets those of `a`, which are the gradient of the bias.
void multiply_over_samples(ProductShape shape, const Matrix& a, const SampleRows& b, float* out, float* column_sums);

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
