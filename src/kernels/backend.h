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

inline kernels::Element element_of(const Tensor& x) {
  static const std::map<at::ScalarType, kernels::Element> kElements{{at::kFloat, kernels::Element::kFloat32},
                                                                    {at::kHalf, kernels::Element::kFloat16},
                                                                    {at::kBFloat16, kernels::Element::kBFloat16}};
  return kElements.at(x.scalar_type());
}

}  // namespace lockstep
