#include "kernels/cpu/vector/block_product.h"

#include <utility>

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// Applies the epilogue to a block of registers that starts at `column`, and stores it. `offset_of(n)` is where the nth
/// register goes.
template <int kVectors, size_t kSums, class Offset>
HWY_INLINE void store_sums(std::array<Vec, kSums>& sums, const Destination& out, int64_t column,
                           const Offset& offset_of) {
  constexpr int kCount = kSums;
  if (out.finish.bias != nullptr) {
#pragma GCC unroll 24
    for (int n = 0; n < kCount; ++n) sums[n] += load(out.finish.bias + column + n % kVectors * kLanes);
  }
  if (out.finish.added != nullptr) {
#pragma GCC unroll 24
    for (int n = 0; n < kCount; ++n) sums[n] += load(static_cast<const float*>(out.finish.added) + offset_of(n));
  }
  if (out.finish.relu) {
#pragma GCC unroll 24
    for (int n = 0; n < kCount; ++n) sums[n] = relu(sums[n]);
  }
#pragma GCC unroll 24
  for (int n = 0; n < kCount; ++n) store(sums[n], out.data + offset_of(n));
}

/// The micro-kernel. It computes `groups` x `panels` blocks of kRows x kVectors vectors, and sums each in registers.
template <int kRows, int kVectors>
void multiply_in_registers(int64_t groups, int64_t panels, int64_t depth, const Matrix& given_a, const Panels& given_b,
                           const Destination& given_out, Lookahead* next) {
  constexpr int kSums = kRows * kVectors;

  // These are copies, so that the compiler knows that no store changes them.
  const Matrix a = given_a;
  const Panels b = given_b;
  const Destination out = given_out;

  for (int64_t row = 0; row < groups * kRows; row += kRows) {
    for (int64_t panel = 0; panel < panels; ++panel) {
      const int64_t corner = row * out.row_stride + panel * kPanelWidth;
      const auto offset_of = [=](int n) { return corner + n / kVectors * out.row_stride + n % kVectors * kLanes; };
      if (next != nullptr) next->fetch_some();

      std::array<Vec, kSums> sums;
#pragma GCC unroll 24
      for (int n = 0; n < kSums; ++n) {
        sums[n] = zeros();
        if (n % kVectors * kLanes % kCacheLine == 0) __builtin_prefetch(out.data + offset_of(n));
      }

      const float* left = a.at(row, 0);
      const float* right = b.data + panel * b.panel_stride;
#pragma GCC unroll 2
      for (int64_t k = 0; k < depth; ++k, left += a.column_stride, right += b.row_stride) {
#pragma GCC unroll 24
        for (int n = 0; n < kSums; ++n) {
          sums[n] = fma(broadcast(left[n / kVectors * a.row_stride]), load(right + n % kVectors * kLanes), sums[n]);
        }
      }

      store_sums<kVectors>(sums, out, panel * kPanelWidth, offset_of);
    }
  }
}

template <size_t... kIndex>
constexpr auto register_products(std::index_sequence<kIndex...>) {
  return std::array{&multiply_in_registers<1 + kIndex / kRegisterVectors, 1 + kIndex % kRegisterVectors>...};
}

/// Looks up the micro-kernel for a block of this size.
auto register_product(int64_t rows, int64_t vectors) {
  static constexpr auto kProducts = register_products(std::make_index_sequence<kRegisterRows * kRegisterVectors>());
  return kProducts[(rows - 1) * kRegisterVectors + vectors - 1];
}

/// Computes `groups` groups of `shape.rows` rows each, which must be at most `kRegisterRows`.
void multiply_groups(int64_t groups, ProductShape shape, const Matrix& a, const Panels& b, const Destination& out,
                     Lookahead* next) {
  const int64_t panels = shape.columns / kPanelWidth;
  const int64_t rest = shape.columns % kPanelWidth;
  if (panels > 0) register_product(shape.rows, kRegisterVectors)(groups, panels, shape.depth, a, b, out, next);
  if (rest == 0) return;

  // The columns after the last whole panel take a narrower micro-kernel.
  const auto narrow_product = register_product(shape.rows, divide_up(rest, kLanes));
  const Panels last_panel{b.data + panels * b.panel_stride, b.row_stride, 0};
  const Destination last = out.from(0, panels * kPanelWidth);
  if (rest % kLanes == 0) {
    narrow_product(groups, 1, shape.depth, a, last_panel, last, next);
    return;
  }

  // The last vector of each row is only partly used, so the results go through a buffer.
  std::array<float, kRegisterRows * kPanelWidth> sums;
  for (int64_t first = 0; first < groups * shape.rows; first += shape.rows) {
    narrow_product(1, 1, shape.depth, a.from(first, 0), last_panel, {sums.data(), kPanelWidth}, next);
    for (int64_t row = 0; row < shape.rows; ++row) {
      const int64_t offset = (first + row) * out.row_stride;
      for_each_vector(rest, [&](auto part) {
        part.store(finished(load(&sums[row * kPanelWidth + part.at]), last.finish, part, 0, offset),
                   last.data + offset);
      });
    }
  }
}

}  // namespace

void multiply_block(ProductShape shape, const Matrix& a, const Panels& b, const Destination& out, Lookahead* next) {
  // The last rows are split evenly between two groups, because fewer than four rows cannot keep the multipliers busy.
  const int64_t whole = shape.rows % kRegisterRows == 0
                            ? shape.rows
                            : std::max<int64_t>(shape.rows / kRegisterRows - 1, 0) * kRegisterRows;
  if (whole > 0) multiply_groups(whole / kRegisterRows, {kRegisterRows, shape.columns, shape.depth}, a, b, out, next);

  for (int64_t row = whole, rows = 0; row < shape.rows; row += rows) {
    const int64_t left = shape.rows - row;
    rows = left > kRegisterRows ? (left + 1) / 2 : left;
    multiply_groups(1, {rows, shape.columns, shape.depth}, a.from(row, 0), b, out.from(row, 0), next);
  }
}

Panels pack_panels(const Matrix& b, int64_t depth, int64_t columns, float* to) {
  const int64_t stride = panel_size(depth);
  const int64_t whole = columns / kPanelWidth;
  const int64_t rest = columns % kPanelWidth;
  if (rest > 0) std::fill_n(to + whole * stride, depth * kPanelWidth, 0.0F);

  if (b.column_stride != 1) {
    for (int64_t first = 0; first < columns; first += kPanelWidth) {
      transpose(b.at(0, first), b.column_stride, std::min(kPanelWidth, columns - first), depth,
                to + first / kPanelWidth * stride, kPanelWidth);
    }
    return packed_panels(to, depth);
  }

  for (int64_t k = 0; k < depth; ++k) {
    const float* from = b.at(k, 0);
    float* row = to + k * kPanelWidth;
    for (int64_t panel = 0; panel < whole; ++panel, from += kPanelWidth, row += stride) {
#pragma GCC unroll 4
      for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) store(load(from + lane), row + lane);
    }
    for_each_vector(rest, [=](auto part) { store(part.load(from), row + part.at); });
  }
  return packed_panels(to, depth);
}

void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  const hn::FixedTag<float, 4> four;
  const int64_t whole_rows = rows / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;

  // Transpose blocks of 4 x 4 in registers.
  for (int64_t column = 0; column < whole_columns; column += 4) {
    for (int64_t row = 0; row < whole_rows; row += 4) {
      const float* in = from + row * from_stride + column;
      const auto r0 = hn::LoadU(four, in);
      const auto r1 = hn::LoadU(four, in + from_stride);
      const auto r2 = hn::LoadU(four, in + 2 * from_stride);
      const auto r3 = hn::LoadU(four, in + 3 * from_stride);
      const auto even_low = hn::InterleaveLower(four, r0, r2);
      const auto odd_low = hn::InterleaveLower(four, r1, r3);
      const auto even_high = hn::InterleaveUpper(four, r0, r2);
      const auto odd_high = hn::InterleaveUpper(four, r1, r3);
      float* out = to + column * to_stride + row;
      hn::StoreU(hn::InterleaveLower(four, even_low, odd_low), four, out);
      hn::StoreU(hn::InterleaveUpper(four, even_low, odd_low), four, out + to_stride);
      hn::StoreU(hn::InterleaveLower(four, even_high, odd_high), four, out + 2 * to_stride);
      hn::StoreU(hn::InterleaveUpper(four, even_high, odd_high), four, out + 3 * to_stride);
    }
  }

  // Copy the remaining edges one element at a time.
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      to[column * to_stride + row] = from[row * from_stride + column];
    }
  }
}

void add_parts(const Workspace& parts, int64_t count, int64_t floats, float* out) {
  constexpr int64_t kShortestBlock = 256;
  constexpr int64_t kTermsPerTask = 1 << 15;
  const Blocks blocks(floats, std::max<int64_t>(kShortestBlock, kTermsPerTask / count), kCacheLine);
  for_each_task(blocks.count(), [&](int64_t task, int64_t) {
    const auto [first, length] = blocks[task];
    copy_floats(parts[0] + first, length, out + first);
    for (int64_t next = 1; next < count; ++next) {
      for_each_vector(length, [sum = out + first, term = parts[next] + first](auto part) {
        part.store(part.load(sum) + part.load(term), sum);
      });
    }
  });
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
