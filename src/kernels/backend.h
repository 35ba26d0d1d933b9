// Chooses how an operation runs, and converts tensors to the plain pointers and shapes that kernels take.
//
// Each fused operation has up to three forms: a CUDA kernel in a .cu file, a CPU kernel in cpu/vector/, and a "twin".
// The twin is the same operation in ordinary ATen calls. The kernels are tested against it, and it runs wherever they
// cannot.
#pragma once

#include <ATen/record_function.h>

#include "core/tensor_map.h"
#include "device/cuda.h"
#include "kernels/cpu/choice.h"
#include "kernels/kernels.h"
#include "kernels/roster.h"

namespace lockstep {

/// The form in which an operation runs.
enum class Backend : uint8_t {
  kTwin,    ///< Ordinary ATen calls.
  kLoop,    ///< Our code for the CPU.
  kKernel,  ///< Our CUDA kernel.
};

/// Whether the CPU kernels that take only float32 can run on `x`.
inline bool has_cpu_kernel(const Tensor& x) { return x.is_cpu() && cpu::enabled() && x.scalar_type() == at::kFloat; }

/// Whether the CPU kernels that take float32 and bfloat16 can run on `x`.
inline bool has_mixed_cpu_kernel(const Tensor& x) {
  return has_cpu_kernel(x) || (x.is_cpu() && cpu::enabled() && x.scalar_type() == at::kBFloat16);
}

/// Chooses the backend of an operation that has a CUDA kernel for 16 and 32 bits, and no CPU kernel.
inline Backend kernel_or_twin(Kernel kernel, const Tensor& x) {
  const bool fits = x.element_size() <= 4 && x.numel() > 0;
  return fits && runs_kernel(kernel, x.device()) ? Backend::kKernel : Backend::kTwin;
}

/// Chooses the backend of an operation that has such a CUDA kernel, and a CPU kernel for float32.
inline Backend backend_for(Kernel kernel, const Tensor& x) {
  return has_cpu_kernel(x) ? Backend::kLoop : kernel_or_twin(kernel, x);
}

/// Chooses the backend of an operation that sums over the pixels of each image, and whose CPU kernel takes bfloat16
/// too.
inline Backend column_backend_for(Kernel kernel, const Tensor& x) {
  if (has_mixed_cpu_kernel(x)) return Backend::kLoop;
  return x.size(0) <= kernels::ColumnShape::kMostImages ? kernel_or_twin(kernel, x) : Backend::kTwin;
}

/// Chooses the backend of an operation whose twin is too slow for the CPU, and which has a plain loop for every type.
inline Backend loop_unless_on_gpu(Kernel kernel, const Tensor& x) {
  const Backend backend = backend_for(kernel, x);
  return backend == Backend::kTwin && x.is_cpu() ? Backend::kLoop : backend;
}

inline void* stream_of(const Tensor& x) { return cuda::current_stream(x.device()); }

/// Returns `x` contiguous in `format` and aligned for 16-byte loads, copying it if need be. An undefined tensor stays
/// undefined.
inline Tensor packed(const Tensor& x, at::MemoryFormat format = at::MemoryFormat::Contiguous) {
  if (!x.defined()) return x;
  const bool is_aligned = reinterpret_cast<uintptr_t>(x.const_data_ptr()) % 16 == 0;
  return is_aligned ? x.contiguous(format) : x.clone(format);
}

template <class T = void>
T* pointer_or_null(const Tensor& tensor) {
  return tensor.defined() ? static_cast<T*>(tensor.data_ptr()) : nullptr;
}

/// Turns an undefined tensor into `nullopt`, which is how autograd functions take an absent argument.
inline std::optional<Tensor> if_defined(const Tensor& x) { return x.defined() ? std::optional(x) : std::nullopt; }

/// The sizes of [N, C, H, W].
inline cpu::MapShape map_shape(const Tensor& x) {
  return {.images = x.size(0), .height = x.size(2), .width = x.size(3), .channels = x.size(1)};
}

/// Allocates an uninitialised, channels-last [N, C, H, W] on the CPU.
inline Tensor new_map(const cpu::MapShape& shape, at::ScalarType type = at::kFloat) {
  return at::empty({shape.images, shape.channels, shape.height, shape.width}, type, at::MemoryFormat::ChannelsLast);
}

/// Allocates an uninitialised, channels-last map that is like [N, C, H, W] but for its sides.
inline Tensor new_map_like(const Tensor& map, kernels::MapSides sides) {
  return at::empty({map.size(0), map.size(1), sides.height, sides.width}, map.options(),
                   at::MemoryFormat::ChannelsLast);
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

/// The data and the element type of `x`, which may be undefined.
inline kernels::AnyFloats any_floats(const Tensor& x) {
  return x.defined() ? kernels::AnyFloats{x.data_ptr(), element_of(x)} : kernels::AnyFloats{};
}

/// Describes a contiguous tensor whose last axis is the channels as [images, rows, channels].
inline kernels::ColumnShape column_shape(const Tensor& x, int64_t images) {
  return {.element = element_of(x),
          .images = images,
          .rows = x.numel() / images / x.size(-1),
          .channels = static_cast<int>(x.size(-1)),
          .on_side_stream = cuda::is_on_side_stream(x.device())};
}

/// Allocates an uninitialised float32 tensor on the device of `like`.
inline Tensor new_floats(const Tensor& like, at::IntArrayRef shape) { return like.new_empty(shape, at::kFloat); }

/// Runs the backward `kernel` of a layer on [N, H, W, C] that has a weight and a bias for each channel. Returns the
/// gradients of `x`, the weight and the bias.
template <class Backward, class Layer>
std::array<Tensor, 3> run_channel_layer_backward(Backward kernel, const Layer& layer, const Tensor& x,
                                                 const Tensor& gradient) {
  const int64_t images = x.size(0);
  const int64_t channels = x.size(3);
  const Tensor dy = packed(gradient);
  const Tensor dx = at::empty_like(x);
  const Tensor dweight = new_floats(x, channels);
  const Tensor dbias = new_floats(x, channels);
  const Tensor scratch = new_floats(x, {images, kernels::ColumnGradients::kKinds, channels});

  kernel(column_shape(x, images), {.a = x.data_ptr(), .b = dy.data_ptr(), .out = dx.data_ptr()}, layer,
         {.scratch = scratch.data_ptr<float>(), .dweight = dweight.data_ptr<float>(), .dbias = dbias.data_ptr<float>()},
         stream_of(x));
  return {dx, dweight, dbias};
}

}  // namespace lockstep
