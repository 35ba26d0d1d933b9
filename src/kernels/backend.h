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

/// For operations with no loop, whose kernels take 16 and 32 bits.
inline Backend kernel_or_twin(const Tensor& x) {
  return x.is_cuda() && kernels::built() && x.element_size() <= 4 ? Backend::kKernel : Backend::kTwin;
}

/// Dense in `format`, and aligned for 16-byte loads. An undefined tensor stays so.
inline Tensor packed(const Tensor& x, at::MemoryFormat format = at::MemoryFormat::Contiguous) {
  if (!x.defined()) return x;
  return reinterpret_cast<uintptr_t>(x.const_data_ptr()) % 16 == 0 ? x.contiguous(format) : x.clone(format);
}

template <class T = void>
T* pointer_or_null(const Tensor& tensor) {
  return tensor.defined() ? static_cast<T*>(tensor.data_ptr()) : nullptr;
}

inline kernels::Element element_of(const Tensor& x) {
  static const std::map<at::ScalarType, kernels::Element> kElements{{at::kFloat, kernels::Element::kFloat32},
                                                                    {at::kHalf, kernels::Element::kFloat16},
                                                                    {at::kBFloat16, kernels::Element::kBFloat16}};
  return kElements.at(x.scalar_type());
}

}  // namespace lockstep
