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

/// Copies `a` [depth, rows] so that each group of `kRegisterRows` columns lies together.
void pack_left_operand(const Matrix& a, int64_t depth, int64_t rows, float* to, int64_t group_size) {
  for (int64_t k = 0; k < depth; ++k) {
    const float* from = a.at(k, 0);
    float* group = to + k * kRegisterRows;
    int64_t row = 0;
    for (; row + kRegisterRows <= rows; row += kRegisterRows, group += group_size)
      std::memcpy(group, from + row, kRegisterRows * sizeof(float));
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

}  // namespace

void multiply(ProductShape shape, const SampleRows& a, const Matrix& b, const Destination& out) {
  const Blocks depths(shape.depth, kDepthBlock);
  const int64_t least_rows = std::max<int64_t>(48, kLeastWork / (shape.columns * shape.depth));
  const Blocks rows(shape.rows, balanced_block(shape.rows, least_rows, 144), kRegisterRows);
  const Blocks columns(
      shape.columns,
      balanced_block(shape.columns, std::max<int64_t>(64, kPanelWidth), widest_block(depths), rows.count()),
      kPanelWidth);

  const Workspace packed(packed_size(depths.longest(), columns.longest()), columns.count() * depths.count());
  const auto pack = [&](int64_t block, int64_t) {
    const Range depth = depths[block % depths.count()], column = columns[block / depths.count()];
    pack_panels(b.from(depth.first, column.first), depth.count, column.count, packed[block]);
  };
  for_each_task(columns.count() * depths.count(), pack);

  const Workspace buffers(a.buffer_size(rows.longest(), depths.longest()), worker_count());
  for_each_task(rows.count() * columns.count(), [&](int64_t task, int64_t worker) {
    const int64_t column_block = task % columns.count();
    const Range row = rows[task / columns.count()], column = columns[column_block];
    for (int64_t d = 0; d < depths.count(); ++d) {
      const Range depth = depths[d];
      const ProductShape block{row.count, column.count, depth.count};
      const Matrix left = a.block(row, depth, buffers[worker]);
      Lookahead next(block);
      if (!a.gather) next.add(left.from(2 * kRegisterRows, 0), row.count, depth.count);
      multiply_block(block, left, packed_panels(packed[column_block * depths.count() + d], depth.count),
                     out.from(row.first, column.first).for_depth_block(d, depths.count()), &next);
    }
  });
}

void multiply_over_samples(ProductShape shape, const Matrix& a, const SampleRows& b, float* out, float* column_sums) {
  // A small result has too few blocks for many workers, so stretches of the samples get sums of their own.
  constexpr int64_t kMostStretches = 64, kLeastStretch = 512, kMostPartialFloats = 1 << 20;
  const int64_t results = shape.rows * shape.columns;
  const int64_t wanted = std::clamp<int64_t>(kMostPartialFloats / results, 1, kMostStretches);
  const Blocks stretches(shape.depth, std::max(kLeastStretch, divide_up(shape.depth, wanted)));
  const bool partial = stretches.count() > 1;
  const Workspace partial_results(partial ? results : 0, stretches.count()),
      partial_sums(shape.rows, stretches.count());

  constexpr int64_t kSampleBlock = 192, kMostRows = 512, kMostColumns = 320;
  constexpr int64_t kGroupSize = kSampleBlock * kRegisterRows + kCacheLine;
  const TaskGrid grid = cut_into_tasks({shape.rows, kMostRows, kRegisterRows, kPackingWork},
                                       {shape.columns, kMostColumns, kPanelWidth, kPackingWork}, stretches.count());
  const Blocks &rows = grid.rows, &columns = grid.columns;
  const Workspace lefts(rows.longest() / kRegisterRows * kGroupSize, worker_count()),
      rights(packed_size(kSampleBlock, columns.longest()), worker_count()),
      buffers(b.buffer_size(kSampleBlock, columns.longest()), worker_count());

  for_each_task(stretches.count() * grid.count(), [&](int64_t task, int64_t worker) {
    const int64_t stretch = task / grid.count();
    const Range row = grid.rows_of(task), column = grid.columns_of(task);
    const Destination result{partial ? partial_results[stretch] : out, shape.columns};
    const Blocks depths(stretches[stretch].count, kSampleBlock);
    for (int64_t d = 0; d < depths.count(); ++d) {
      const Range samples{stretches[stretch].first + depths[d].first, depths[d].count};
      const Matrix left = a.from(samples.first, row.first);
      pack_left_operand(left, samples.count, row.count, lefts[worker], kGroupSize);
      if (column_sums != nullptr && column.first == 0)
        add_column_sums(left, samples.count, row.count, /*first=*/d == 0, partial_sums[stretch] + row.first);
      const Panels right =
          pack_panels(b.block(samples, column, buffers[worker]), samples.count, column.count, rights[worker]);

      Lookahead next({row.count, column.count, samples.count});
      next.add(left.from(samples.count, 0), samples.count, row.count);
      if (!b.gather) next.add(b.stored.from(samples.end(), column.first), samples.count, column.count);
      for (int64_t done = 0; done < row.count; done += kRegisterRows) {
        multiply_block({std::min(kRegisterRows, row.count - done), column.count, samples.count},
                       {lefts[worker] + done / kRegisterRows * kGroupSize, 1, kRegisterRows}, right,
                       result.from(row.first + done, column.first).for_depth_block(d, depths.count()), &next);
      }
    }
  });

  if (partial) add_parts(partial_results, stretches.count(), results, out);
  if (column_sums != nullptr) add_parts(partial_sums, stretches.count(), shape.rows, column_sums);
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
