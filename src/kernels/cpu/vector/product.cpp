#include "kernels/cpu/vector/product.h"

#include "kernels/cpu/vector/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// The blocks are sized so that a few rows of the left operand stay in the L1 cache, while a block of the right operand
/// streams from the L2 cache.
constexpr int64_t kDepthBlock = 384;
constexpr int64_t kRightBlockFloats = 64 << 10;

/// Fewer multiplications than this are not worth a task.
constexpr int64_t kMinWork = 1 << 18;

/// Packing a row or a column costs about as much as multiplying it with this many others.
constexpr int64_t kPackingWork = 8;

int64_t widest_block(const Blocks& depths) {
  return std::max(kPanelWidth, kRightBlockFloats / std::max<int64_t>(depths.longest(), 64));
}

/// A sum over samples takes this many at a time, and packs its left operand for this many rows of the result.
constexpr int64_t kSampleBlock = 192;
constexpr int64_t kLeftRows = 8 * kRegisterRows;
constexpr int64_t kGroupSize = kSampleBlock * kRegisterRows + kCacheLine;

/// Copies `a` [depth, rows] so that each group of `kRegisterRows` columns is contiguous, and `kGroupSize` floats from
/// the next group.
void pack_left_operand(const Matrix a, int64_t depth, int64_t rows, float* to) {
  // One vector move copies this many floats. The next step along the depth overwrites the excess.
  constexpr int64_t kCopied = 8;

  for (int64_t k = 0; k < depth; ++k) {
    const float* from = a.at(k, 0);
    float* group = to + k * kRegisterRows;
    int64_t row = 0;
    for (; row + kCopied <= rows; row += kRegisterRows, group += kGroupSize) {
      const hn::CappedTag<float, kCopied> copied;
      for (size_t i = 0; i < kCopied; i += hn::MaxLanes(copied)) {
        hn::StoreU(hn::LoadU(copied, from + row + i), copied, group + i);
      }
    }

    // The last groups are copied exactly, so that nothing is read past the end of the row.
    if (row + kRegisterRows <= rows) {
      std::memcpy(group, from + row, kRegisterRows * sizeof(float));
      row += kRegisterRows;
      group += kGroupSize;
    }
    for (; row < rows; ++row) *group++ = from[row];
  }
}

/// Adds the sums of the columns of `a` to `sums`, or with `first` overwrites them.
void add_column_sums(const Matrix& a, int64_t rows, int64_t columns, bool first, float* sums) {
  for_each_vector(columns, [&](auto part) {
    Vec sum = zeros();
    for (int64_t row = 0; row < rows; ++row) sum += part.load(a.at(row, 0));
    part.store(first ? sum : sum + part.load(sums), sums);
  });
}

/// One task of `multiply_over_samples`: its block of the result, and its own scratch memory.
struct SampleSum {
  const Matrix& a;
  const SampleRows& b;
  Range rows, columns;
  float *packed_left, *packed_right, *buffer;
  float* column_sums;  ///< Null if they are not wanted, or if another task computes them.

  /// Adds the terms of at most `kSampleBlock` samples to the result.
  void add(Range samples, bool first, const Destination& out) const {
    const Panels right = pack_panels(b.block(samples, columns, buffer), samples.count, columns.count, packed_right);
    const Blocks row_blocks(rows.count, kLeftRows, kRegisterRows);

    for (int64_t row_block = 0; row_block < row_blocks.count(); ++row_block) {
      const int64_t top = rows.first + row_blocks[row_block].first;
      const int64_t count = row_blocks[row_block].count;
      const Matrix left = a.from(samples.first, top);
      pack_left_operand(left, samples.count, count, packed_left);
      if (column_sums != nullptr) add_column_sums(left, samples.count, count, first, column_sums + top);

      // Prefetch the following columns of `a`, and after the last of them the following samples of both operands.
      Lookahead next({count, columns.count, samples.count});
      next.add(row_block + 1 < row_blocks.count() ? left.from(0, count) : a.from(samples.end(), rows.first),
               samples.count, kLeftRows + 1);
      const int64_t rows_to_fetch = divide_up(samples.count, row_blocks.count());
      if (!b.gather) {
        next.add(b.stored.from(samples.end() + row_block * rows_to_fetch, columns.first), rows_to_fetch, columns.count);
      }

      for (int64_t done = 0; done < count; done += kRegisterRows) {
        multiply_block({std::min(kRegisterRows, count - done), columns.count, samples.count},
                       {packed_left + done / kRegisterRows * kGroupSize, 1, kRegisterRows}, right,
                       out.from(top + done, columns.first), &next);
      }
    }
  }
};

}  // namespace

void multiply(ProductShape shape, const SampleRows& a, const Matrix& b, const Destination& out) {
  // With many rows, all of `b` is packed once, before the tasks start. With few, each task packs its own blocks, which
  // saves their trip through memory. The sums are the same either way.
  constexpr int64_t kRowsToShareOperand = 1024;
  constexpr int64_t kMinRows = 48;
  constexpr int64_t kMaxRows = 144;
  const bool packs_once = shape.rows > kRowsToShareOperand || a.gather;
  const Blocks depths(shape.depth, kDepthBlock);
  const int64_t min_rows = std::max(kMinRows, kMinWork / (shape.columns * shape.depth));
  const TaskGrid grid =
      packs_once ? TaskGrid{{shape.rows, balanced_block_length(shape.rows, min_rows, kMaxRows), kRegisterRows},
                            {shape.columns, widest_block(depths), kPanelWidth}}
                 : cut_into_tasks({shape.rows, shape.rows, kRegisterRows, kPackingWork},
                                  {shape.columns, widest_block(depths) / 2, kPanelWidth, kPackingWork});

  const int64_t blocks = grid.columns.count() * depths.count();
  const Workspace packed(packed_size(depths.longest(), grid.columns.longest()), packs_once ? blocks : worker_count());
  const Workspace buffers(a.buffer_size(grid.rows.longest(), depths.longest()), worker_count());

  const auto pack = [&](int64_t block, float* to) {
    const Range depth = depths[block % depths.count()];
    const Range column = grid.columns[block / depths.count()];
    return pack_panels(b.from(depth.first, column.first), depth.count, column.count, to);
  };
  if (packs_once) for_each_task(blocks, [&](int64_t block, int64_t) { pack(block, packed[block]); });

  for_each_task(grid.count(), [&](int64_t task, int64_t worker) {
    const Range row = grid.rows_of(task);
    const Range column = grid.columns_of(task);
    for (int64_t d = 0; d < depths.count(); ++d) {
      const Range depth = depths[d];
      const int64_t block = task % grid.columns.count() * depths.count() + d;
      const ProductShape part{row.count, column.count, depth.count};
      const Matrix left = a.block(row, depth, buffers[worker]);
      const Panels right = packs_once ? packed_panels(packed[block], depth.count) : pack(block, packed[worker]);

      Lookahead next(part);
      if (!a.gather) next.add(left.from(2 * kRegisterRows, 0), row.count, depth.count);
      if (!packs_once && block + 1 < blocks) {
        const Range next_depth = depths[(block + 1) % depths.count()];
        const Range next_column = grid.columns[(block + 1) / depths.count()];
        next.add(b.from(next_depth.first, next_column.first), next_depth.count, next_column.count);
      }

      multiply_block(part, left, right, out.from(row.first, column.first).for_depth_block(d, depths.count()), &next);
    }
  });
}

void multiply_over_samples(ProductShape shape, const Matrix& a, const SampleRows& b, float* out, float* column_sums) {
  constexpr int64_t kMaxPartialFloats = 1 << 20;
  constexpr int64_t kMaxRows = 1024;
  constexpr int64_t kMaxColumns = 320;
  const int64_t results = shape.rows * shape.columns;

  // The samples are cut into stretches, each of which has a partial result of its own. These are added at the end.
  const Blocks stretches = cut_sum_into_stretches(shape.depth, 2 * kSampleBlock, kMaxPartialFloats / results);
  const bool has_partial_sums = stretches.count() > 1;
  const Workspace partial_results(has_partial_sums ? results : 0, stretches.count());
  const Workspace partial_sums(shape.rows, stretches.count());

  const TaskGrid grid = cut_into_tasks({shape.rows, kMaxRows, kRegisterRows, kPackingWork},
                                       {shape.columns, kMaxColumns, kPanelWidth, kPackingWork}, stretches.count());
  const Workspace lefts(kLeftRows / kRegisterRows * kGroupSize, worker_count());
  const Workspace rights(packed_size(kSampleBlock, grid.columns.longest()), worker_count());
  const Workspace buffers(b.buffer_size(kSampleBlock, grid.columns.longest()), worker_count());

  for_each_task(stretches.count() * grid.count(), [&](int64_t task, int64_t worker) {
    const int64_t stretch = task / grid.count();
    const Range rows = grid.rows_of(task);
    const Range columns = grid.columns_of(task);
    const Destination result{has_partial_sums ? partial_results[stretch] : out, shape.columns};
    const bool sums_columns = column_sums != nullptr && columns.first == 0;

    const SampleSum sum{a,
                        b,
                        rows,
                        columns,
                        lefts[worker],
                        rights[worker],
                        buffers[worker],
                        sums_columns ? partial_sums[stretch] : nullptr};

    const Blocks depths(stretches[stretch].count, kSampleBlock);
    for (int64_t d = 0; d < depths.count(); ++d) {
      const Range samples{stretches[stretch].first + depths[d].first, depths[d].count};
      sum.add(samples, /*first=*/d == 0, result.for_depth_block(d, depths.count()));
    }
  });

  if (has_partial_sums) add_parts(partial_results, stretches.count(), results, out);
  if (column_sums != nullptr) add_parts(partial_sums, stretches.count(), shape.rows, column_sums);
}

void multiply_stack(const StackProduct& product, const float* stack, float* out) {
  const Blocks columns(product.columns, /*longest=*/256, kPanelWidth);
  const Workspace packed(packed_size(product.depth, columns.longest()), worker_count());
  for_each_task(product.count * columns.count(), [&](int64_t task, int64_t worker) {
    const int64_t number = task / columns.count();
    const Range column = columns[task % columns.count()];
    const Matrix right{stack + number * product.depth * product.columns + column.first, product.columns};
    multiply_block({product.rows, column.count, product.depth}, product.matrix,
                   pack_panels(right, product.depth, column.count, packed[worker]),
                   {out + number * product.rows * product.columns + column.first, product.columns});
  });
}

void linear_forward(const Linear& layer, const Finish& finish, float* y) {
  multiply({layer.rows, layer.out, layer.in}, {layer.x}, layer.weight.transposed(), {y, layer.out, finish});
}

void linear_input_gradient(const Linear& layer, const Matrix& dy, float* dx) {
  multiply({layer.rows, layer.in, layer.out}, {dy}, layer.weight, {dx, layer.in});
}

void linear_weight_gradient(const Linear& layer, const Matrix& dy, float* dweight, float* dbias) {
  multiply_over_samples({layer.out, layer.in, layer.rows}, dy, {layer.x}, dweight, dbias);
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
