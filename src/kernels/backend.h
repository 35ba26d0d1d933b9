#pragma once

#include <ATen/record_function.h>

#include "core/tensor_map.h"
#include "device/cuda.h"
#include "kernels/cpu/choice.h"
#include "kernels/kernels.h"
#include "kernels/roster.h"

namespace lockstep {

/// The three forms of an operation: in ATen, by the CPU's kernel, and by the CUDA kernel.
enum class Backend : uint8_t { kTwin, kLoop, kKernel };

inline bool has_cpu_kernel(const Tensor& x) { return x.is_cpu() && cpu::enabled() && x.scalar_type() == at::kFloat; }

/// For the operations whose CPU kernels take bfloat16 too.
inline bool has_mixed_cpu_kernel(const Tensor& x) {
  return has_cpu_kernel(x) || (x.is_cpu() && cpu::enabled() && x.scalar_type() == at::kBFloat16);
}

/// For operations whose CUDA kernels take 16 and 32 bits, and which have none for the CPU.
inline Backend kernel_or_twin(Kernel kernel, const Tensor& x) {
  const bool fits = x.element_size() <= 4 && x.numel() > 0;
  return fits && runs_kernel(kernel, x.device()) ? Backend::kKernel : Backend::kTwin;
}

/// For those that have one of 32 bits for the CPU too.
inline Backend backend_for(Kernel kernel, const Tensor& x) {
  return has_cpu_kernel(x) ? Backend::kLoop : kernel_or_twin(kernel, x);
}

/// For those that sum down the columns of each image, whose CPU kernels take bfloat16 too.
inline Backend column_backend_for(Kernel kernel, const Tensor& x) {
  if (has_mixed_cpu_kernel(x)) return Backend::kLoop;
  return x.size(0) <= kernels::ColumnShape::kMostImages ? kernel_or_twin(kernel, x) : Backend::kTwin;
}

/// For those whose twins are too slow for the CPU, which has a plain loop for every type.
inline Backend loop_unless_on_gpu(Kernel kernel, const Tensor& x) {
  const Backend backend = backend_for(kernel, x);
  return backend == Backend::kTwin && x.is_cpu() ? Backend::kLoop : backend;
}

inline void* stream_of(const Tensor& x) { return cuda::current_stream(x.device()); }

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

inline kernels::AnyFloats any_floats(const Tensor& x) {
  return x.defined() ? kernels::AnyFloats{x.data_ptr(), element_of(x)} : kernels::AnyFloats{};
}

/// Of a dense tensor whose last axis has the channels, cut into that many images.
inline kernels::ColumnShape column_shape(const Tensor& x, int64_t images) {
  return {element_of(x), images, x.numel() / images / x.size(-1), static_cast<int>(x.size(-1))};
}

inline Tensor new_floats(const Tensor& like, at::IntArrayRef shape) { return like.new_empty(shape, at::kFloat); }

/// Runs the backward `kernel` of a layer on [N, H, W, C] that has a weight and a bias for each channel. Returns the
/// gradients of `x`, the weight and the bias.
template <class Backward, class Layer>
std::array<Tensor, 3> channel_layer_backward(Backward kernel, const Layer& layer, const Tensor& x,
                                             const Tensor& gradient) {
  const int64_t images = x.size(0), channels = x.size(3);
  const Tensor dy = packed(gradient), dx = at::empty_like(x);
  const Tensor dweight = new_floats(x, channels), dbias = new_floats(x, channels);
  const Tensor scratch = new_floats(x, {images, kernels::ColumnGradients::kKinds, channels});

  kernel(column_shape(x, images), {x.data_ptr(), dy.data_ptr(), dx.data_ptr()}, layer,
         {scratch.data_ptr<float>(), dweight.data_ptr<float>(), dbias.data_ptr<float>()}, stream_of(x));
  return {dx, dweight, dbias};
}

}  // namespace lockstep
