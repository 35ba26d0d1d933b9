#pragma once

#include <ATen/record_function.h>

#include "core/tensor_map.h"
#include "kernels/cpu/choice.h"
#include "kernels/kernels.h"

namespace lockstep {

/// The three forms of an operation: in ATen, by the CPU's kernel, and by the CUDA kernel.
enum class Backend : uint8_t { kTwin, kLoop, kKernel };

inline bool has_cpu_kernel(const Tensor& x) { return x.is_cpu() && cpu::enabled() && x.scalar_type() == at::kFloat; }

/// For the operations whose CPU kernels take bfloat16 too.
inline bool has_mixed_cpu_kernel(const Tensor& x) {
  return has_cpu_kernel(x) || (x.is_cpu() && cpu::enabled() && x.scalar_type() == at::kBFloat16);
}

/// For operations whose CUDA kernels take 16 and 32 bits, and which have none for the CPU.
inline Backend kernel_or_twin(const Tensor& x) {
  return x.is_cuda() && kernels::built() && x.element_size() <= 4 ? Backend::kKernel : Backend::kTwin;
}

/// For those that have one of 32 bits for the CPU too.
inline Backend backend_for(const Tensor& x) { return has_cpu_kernel(x) ? Backend::kLoop : kernel_or_twin(x); }

/// Dense in `format`, and aligned for 16-byte loads. An undefined tensor stays so.
inline Tensor packed(const Tensor& x, at::MemoryFormat format = at::MemoryFormat::Contiguous) {
  if (!x.defined()) return x;
  return reinterpret_cast<uintptr_t>(x.const_data_ptr()) % 16 == 0 ? x.contiguous(format) : x.clone(format);
}

template <class T = void>
T* pointer_or_null(const Tensor& tensor) {
  return tensor.defined() ? static_cast<T*>(tensor.data_ptr()) : nullptr;
}

/// Autograd functions take an absent tensor in this form.
inline std::optional<Tensor> if_defined(const Tensor& x) { return x.defined() ? std::optional(x) : std::nullopt; }

inline cpu::MapShape map_shape(const Tensor& x) { return {x.size(0), x.size(2), x.size(3), x.size(1)}; }

/// [N, C, H, W] on the CPU, channels-last and not cleared.
inline Tensor new_map(const cpu::MapShape& shape, at::ScalarType type = at::kFloat) {
  return at::empty({shape.images, shape.channels, shape.height, shape.width}, type, at::MemoryFormat::ChannelsLast);
}

/// Sets all but the first `kept` elements of a dense tensor on the CPU to zero.
inline void clear_after(const Tensor& x, int64_t kept) {
  std::memset(static_cast<char*>(x.data_ptr()) + kept * x.element_size(), 0, (x.numel() - kept) * x.element_size());
}

inline kernels::Element element_of(const Tensor& x) {
  static const std::map<at::ScalarType, kernels::Element> kElements{{at::kFloat, kernels::Element::kFloat32},
                                                                    {at::kHalf, kernels::Element::kFloat16},
                                                                    {at::kBFloat16, kernels::Element::kBFloat16}};
  return kElements.at(x.scalar_type());
}

}  // namespace lockstep
