// A step of column_pass.h on tensors, by the kernel or by the CPU loop.
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// The kernel takes 16 and 32 bits, and the loop 32 and 64.
Backend column_backend_for(const Tensor& x);

struct ColumnInputs {
  Tensor a, b;                             ///< [N, H, W, C]
  kernels::ColumnNumbers<Tensor> numbers;  ///< Each fits [N, C].
  double floor = 0;
};

struct ColumnResult {
  Tensor out, first_sum, second_sum;  ///< The sums are [N, C], of at least 32 bits.
};

/// Undefined inputs are zeros.
ColumnResult run_columns(kernels::ColumnStep step, Backend backend, ColumnInputs inputs);

}  // namespace lockstep
