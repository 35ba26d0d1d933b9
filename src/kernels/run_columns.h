// Runs a step of cpu/column_pass.h on tensors, by the CPU kernel. That header says what each step computes.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

struct ColumnInputs {
  Tensor a, b;                             ///< [N, H, W, C]
  kernels::ColumnNumbers<Tensor> numbers;  ///< Each must broadcast to [N, C].
  double floor = 0;
};

struct ColumnResult {
  Tensor out, first_sum, second_sum;  ///< The sums are float32 [N, C].
};

/// Undefined inputs count as zeros. A result that the step does not make is undefined.
ColumnResult run_columns(kernels::ColumnStep step, ColumnInputs inputs);

}  // namespace lockstep
