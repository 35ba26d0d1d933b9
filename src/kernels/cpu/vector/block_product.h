// The single-threaded matrix product on blocks that fit the caches. Every other product is built from this one.
#pragma once

#include "kernels/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {

/// The block of results that is summed in registers. It takes 12 of AVX2's 16 registers, or 24 of AVX-512's 32.
inline constexpr int64_t kRegisterRows = 6;
inline constexpr int64_t kRegisterVectors = kLanes == 16 ? 4 : 2;
inline constexpr int64_t kPanelWidth = kRegisterVectors * kLanes;

/// The right operand of a product, as panels of `kPanelWidth` columns. Each row must be readable up to the end of its
/// last vector.
struct Panels {
  const float* data;
  int64_t row_stride, panel_stride;
};

/// Where a block of results is stored, and the epilogue that is applied to it first.
struct Destination {
  float* data;
  int64_t row_stride;
  Finish finish{};

  /// The part of this destination that starts at the given element.
  [[nodiscard]] Destination from(int64_t row, int64_t column) const {
    const int64_t offset = row * row_stride + column;
    return {data + offset,
            row_stride,
            {finish.bias != nullptr ? finish.bias + column : nullptr,
             finish.added != nullptr ? static_cast<const float*>(finish.added) + offset : nullptr, finish.relu}};
  }

  /// The destination for one of several blocks along the depth. Each block adds to the results of the previous one, and
  /// only the last applies the bias and the ReLU.
  [[nodiscard]] Destination for_depth_block(int64_t block, int64_t blocks) const {
    const bool last = block + 1 == blocks;
    return {data, row_stride, {last ? finish.bias : nullptr, block == 0 ? finish.added : data, last && finish.relu}};
  }
};

/// The shape of [rows, depth] times [depth, columns].
struct ProductShape {
  int64_t rows, columns, depth;
};

/// Prefetches memory that is needed after a product. The product asks for a little of it before each block of
/// registers, so that it arrives while the multipliers are busy.
class Lookahead {
 public:
  explicit Lookahead(const ProductShape& product)
      : fetches_(divide_up(product.rows, kRegisterRows) * divide_up(product.columns, kPanelWidth)) {}

  /// Adds a matrix to prefetch, one of whose strides is 1. There is room for two.
  void add(Matrix matrix, int64_t rows, int64_t columns) {
    if (matrix.column_stride != 1) {
      matrix = matrix.transposed();
      std::swap(rows, columns);
    }
    parts_[count_++] = {matrix.data, matrix.row_stride, columns, rows, divide_up(rows, fetches_)};
  }

  HWY_INLINE void fetch_some() {
    for (int i = 0; i < count_; ++i) {
      Part& part = parts_[i];
      for (int64_t n = std::min(part.rows_per_fetch, part.rows_left); n > 0;
           --n, --part.rows_left, part.next += part.row_stride) {
        for (int64_t column = 0; column < part.columns; column += kCacheLine) __builtin_prefetch(part.next + column);
      }
    }
  }

 private:
  struct Part {
    const float* next;
    int64_t row_stride, columns, rows_left, rows_per_fetch;
  };

  int64_t fetches_;
  std::array<Part, 2> parts_{};
  int count_ = 0;
};

/// Computes out = a b. Each result is one sum along the depth, so its bits do not depend on the other rows or columns.
void multiply_block(ProductShape shape, const Matrix& a, const Panels& b, const Destination& out,
                    Lookahead* next = nullptr);

/// The number of floats from one packed panel to the next. The extra cache line keeps panels out of each other's cache
/// sets.
inline int64_t panel_size(int64_t depth) { return depth * kPanelWidth + kCacheLine; }
inline int64_t packed_size(int64_t depth, int64_t columns) {
  return divide_up(columns, kPanelWidth) * panel_size(depth);
}
inline Panels packed_panels(const float* data, int64_t depth) { return {data, kPanelWidth, panel_size(depth)}; }

/// Copies `b` [depth, columns], one of whose strides is 1, into panels at `to`, which has room for `packed_size`
/// floats.
Panels pack_panels(const Matrix& b, int64_t depth, int64_t columns, float* to);

/// Sets to[column * to_stride + row] = from[row * from_stride + column].
void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to, int64_t to_stride);

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
