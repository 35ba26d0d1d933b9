// A step of column_pass.h on tensors, by the CUDA kernel or the CPU's.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

Backend column_backend_for(const Tensor& x);

struct ColumnInputs {
  Tensor a, b;                             ///< [N, H, W, C]
  kernels::ColumnNumbers<Tensor> numbers;  ///< Each fits [N, C].
  double floor = 0;
};

struct ColumnResult {
  Tensor out, first_sum, second_sum;  ///< The sums are [N, C], of 32 bits.
};

/// Undefined inputs are zeros.
ColumnResult run_columns(kernels::ColumnStep step, Backend backend, ColumnInputs inputs);

}  // namespace lockstep
