// A step of column_pass.h on tensors, by the CPU's kernel.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

struct ColumnInputs {
  Tensor a, b;                             ///< [N, H, W, C]
  kernels::ColumnNumbers<Tensor> numbers;  ///< Each fits [N, C].
  double floor = 0;
};

struct ColumnResult {
  Tensor out, first_sum, second_sum;  ///< The sums are [N, C], of 32 bits.
};

/// Undefined inputs are zeros.
ColumnResult run_columns(kernels::ColumnStep step, ColumnInputs inputs);

}  // namespace lockstep
