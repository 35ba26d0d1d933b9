#pragma once

#include "core/tensor_map.h"
#include "kernels/kernels.h"

namespace lockstep {

/// The three forms of an operation that has a CPU loop of its own.
enum class Backend : uint8_t { kTwin, kLoop, kKernel };

inline Backend backend_for(const Tensor& x) {
  if (x.is_cpu()) return Backend::kLoop;
  return kernels::built() && x.scalar_type() == at::kFloat ? Backend::kKernel : Backend::kTwin;
}

}  // namespace lockstep
