// The CPU kernels of the sparse operations on graphs. Their arithmetic, in kernels/row_sums.h, is inlined here so that
// the compiler vectorises it for this instruction set.
#include "kernels/cpu/vector/entry_points.h"
#include "kernels/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

template <class Operation>
HWY_FLATTEN void sum_some_rows(const Operation operation, Range rows) {
  for (auto row = static_cast<int>(rows.first); row < rows.end(); ++row) {
    kernels::sum_whole_row<4 * kLanes, kLanes, 4, 1>(operation, row);
  }
}

template <class Operation>
void sum_all_rows(const Operation& operation) {
  constexpr int64_t kElementsPerTask = 1 << 14;
  const Blocks blocks(operation.rows(), kElementsPerTask / operation.channels);
  for_each_task(blocks.count(), [&](int64_t task, int64_t) { sum_some_rows(operation, blocks[task]); });
}

}  // namespace

void sum_rows(const kernels::SparseSum<float>& operation) { sum_all_rows(operation); }
void sum_rows(const kernels::MessageSum<float>& operation) { sum_all_rows(operation); }
void sum_rows(const kernels::MessageGradients<float>& operation) { sum_all_rows(operation); }

}  // namespace lockstep::cpu::LOCKSTEP_ISA
HWY_AFTER_NAMESPACE();
