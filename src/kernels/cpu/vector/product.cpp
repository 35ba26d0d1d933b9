#include "kernels/cpu/vector/product.h"

#include "kernels/cpu/vector/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// A few rows of the left operand stay in the first cache, while a block of the right one passes by from the second.
constexpr int64_t kDepthBlock = 384, kRightBlockFloats = 64 << 10;

/// Fewer multiplications than this are not worth a task.
constexpr int64_t kLeastWork = 1 << 18;

/// Packing a row or a column costs about as much as multiplying it with this many others.
constexpr int64_t kPackingWork = 8;

int64_t widest_block(const Blocks& depths) {
  return std::max(kPanelWidth, kRightBlockFloats / std::max<int64_t>(depths.longest(), 64));
}

/// A sum over samples takes this many at a time, and packs its left operand for this many rows of the result.
constexpr int64_t kSampleBlock = 192, kLeftRows = 8 * kRegisterRows;
constexpr int64_t kGroupSize = kSampleBlock * kRegisterRows + kCacheLine;

/// Copies `a` [depth, rows] so that each group of `kRegisterRows` columns lies together, `kGroupSize` from the next.
void pack_left_operand(const Matrix a, int64_t depth, int64_t rows, float* to) {
  constexpr int64_t kCopied = 8;  // One move, whose excess the next depth overwrites.
  for (int64_t k = 0; k < depth; ++k) {
    const float* from = a.at(k, 0);
    float* group = to + k * kRegisterRows;
    int64_t row = 0;
    for (; row + kCopied <= rows; row += kRegisterRows, group += kGroupSize) {
      const hn::CappedTag<float, kCopied> copied;
      for (size_t i = 0; i < kCopied; i += hn::MaxLanes(copied))
        hn::StoreU(hn::LoadU(copied, from + row + i), copied, group + i);
    }
    if (row + kRegisterRows <= rows) {
      std::memcpy(group, from + row, kRegisterRows * sizeof(float));
      row += kRegisterRows;
      group += kGroupSize;
    }
    for (; row < rows; ++row) *group++ = from[row];
  }
}

void add_column_sums(const Matrix& a, int64_t rows, int64_t columns, bool first, float* sums) {
  for_each_vector(columns, [&](auto part) {
    Vec sum = zeros();
    for (int64_t row = 0; row < rows; ++row) sum += part.load(a.at(row, 0));
    part.store(first ? sum : sum + part.load(sums), sums);
  });
}

/// One task of `multiply_over_samples`: a block of the result, and the task's own memory.
struct SampleSum {
  const Matrix& a;
  const SampleRows& b;
  Range rows, columns;
  float *packed_left, *packed_right, *buffer;
  float* column_sums;  ///< Null if they are not wanted, or another task makes them.

  /// Adds the share of at most `kSampleBlock` samples.
  void add(Range samples, bool first, const Destination& out) const {
    const Panels right = pack_panels(b.block(samples, columns, buffer), samples.count, columns.count, packed_right);
    const Blocks lots(rows.count, kLeftRows, kRegisterRows);
    for (int64_t lot = 0; lot < lots.count(); ++lot) {
      const int64_t top = rows.first + lots[lot].first, count = lots[lot].count;
      const Matrix left = a.from(samples.first, top);
      pack_left_operand(left, samples.count, count, packed_left);
      if (column_sums != nullptr) add_column_sums(left, samples.count, count, first, column_sums + top);

      // Next come the following columns of `a`, and after the last of them the following samples of both.
      Lookahead next({count, columns.count, samples.count});
      next.add(lot + 1 < lots.count() ? left.from(0, count) : a.from(samples.end(), rows.first), samples.count,
               kLeftRows + 1);
      const int64_t share = divide_up(samples.count, lots.count());
      if (!b.gather) next.add(b.stored.from(samples.end() + lot * share, columns.first), share, columns.count);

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
  // With many rows, all of `b` is packed first. With few, each task packs its own blocks, which saves their journey
  // through memory. The sums are the same.
  constexpr int64_t kRowsToShare = 1024, kLeastRows = 48, kMostRows = 144;
  const bool shared = shape.rows > kRowsToShare || a.gather;
  const Blocks depths(shape.depth, kDepthBlock);
  const int64_t least_rows = std::max(kLeastRows, kLeastWork / (shape.columns * shape.depth));
  const TaskGrid grid = shared
                            ? TaskGrid{{shape.rows, balanced_block(shape.rows, least_rows, kMostRows), kRegisterRows},
                                       {shape.columns, widest_block(depths), kPanelWidth}}
                            : cut_into_tasks({shape.rows, shape.rows, kRegisterRows, kPackingWork},
                                             {shape.columns, widest_block(depths) / 2, kPanelWidth, kPackingWork});

  const int64_t blocks = grid.columns.count() * depths.count();
  const Workspace packed(packed_size(depths.longest(), grid.columns.longest()), shared ? blocks : worker_count()),
      buffers(a.buffer_size(grid.rows.longest(), depths.longest()), worker_count());
  const auto pack = [&](int64_t block, float* to) {
    const Range depth = depths[block % depths.count()], column = grid.columns[block / depths.count()];
    return pack_panels(b.from(depth.first, column.first), depth.count, column.count, to);
  };
  if (shared) for_each_task(blocks, [&](int64_t block, int64_t) { pack(block, packed[block]); });

  for_each_task(grid.count(), [&](int64_t task, int64_t worker) {
    const Range row = grid.rows_of(task), column = grid.columns_of(task);
    for (int64_t d = 0; d < depths.count(); ++d) {
      const Range depth = depths[d];
      const int64_t block = task % grid.columns.count() * depths.count() + d;
      const ProductShape part{row.count, column.count, depth.count};
      const Matrix left = a.block(row, depth, buffers[worker]);
      const Panels right = shared ? packed_panels(packed[block], depth.count) : pack(block, packed[worker]);

      Lookahead next(part);
      if (!a.gather) next.add(left.from(2 * kRegisterRows, 0), row.count, depth.count);
      if (!shared && block + 1 < blocks) {
        const Range next_depth = depths[(block + 1) % depths.count()],
                    next_column = grid.columns[(block + 1) / depths.count()];
        next.add(b.from(next_depth.first, next_column.first), next_depth.count, next_column.count);
      }
      multiply_block(part, left, right, out.from(row.first, column.first).for_depth_block(d, depths.count()), &next);
    }
  });
}

void multiply_over_samples(ProductShape shape, const Matrix& a, const SampleRows& b, float* out, float* column_sums) {
  constexpr int64_t kMostPartialFloats = 1 << 20, kMostRows = 1024, kMostColumns = 320;
  const int64_t results = shape.rows * shape.columns;
  const Blocks stretches = stretches_of_a_sum(shape.depth, 2 * kSampleBlock, kMostPartialFloats / results);
  const bool partial = stretches.count() > 1;
  const Workspace partial_results(partial ? results : 0, stretches.count());
  const Workspace partial_sums(shape.rows, stretches.count());

  const TaskGrid grid = cut_into_tasks({shape.rows, kMostRows, kRegisterRows, kPackingWork},
                                       {shape.columns, kMostColumns, kPanelWidth, kPackingWork}, stretches.count());
  const Workspace lefts(kLeftRows / kRegisterRows * kGroupSize, worker_count());
  const Workspace rights(packed_size(kSampleBlock, grid.columns.longest()), worker_count());
  const Workspace buffers(b.buffer_size(kSampleBlock, grid.columns.longest()), worker_count());

  for_each_task(stretches.count() * grid.count(), [&](int64_t task, int64_t worker) {
    const int64_t stretch = task / grid.count();
    const Range rows = grid.rows_of(task), columns = grid.columns_of(task);
    const Destination result{partial ? partial_results[stretch] : out, shape.columns};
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

  if (partial) add_parts(partial_results, stretches.count(), results, out);
  if (column_sums != nullptr) add_parts(partial_sums, stretches.count(), shape.rows, column_sums);
}

void multiply_stack(const StackProduct& product, const float* stack, float* out) {
  const Blocks columns(product.columns, 256, kPanelWidth);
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
