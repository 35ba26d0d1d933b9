// Chooses whether a convolution or a matrix product runs in our float32 CPU kernels or in LibTorch.
#pragma once

#include <ATen/autocast_mode.h>

#include "kernels/backend.h"

namespace lockstep {

enum class ProductPath : uint8_t {
  kLibTorch,
  kOurs,
  kOursWidened,  ///< Mixed precision in our kernels: the operands and the result are rounded to bfloat16.
};

/// Chooses the faster path for `x`. oneDNN's bfloat16 products are about twice as fast as float32 with AVX-512's
/// bfloat16 instructions, and many times as fast with AMX. Winograd's method saves more than the former does, but would
/// lose too many digits in 16 bits.
inline ProductPath product_path(const Tensor& x, bool by_winograd = false) {
  if (!x.is_cpu() || !cpu::enabled() || x.numel() == 0 || x.scalar_type() == at::kDouble) return ProductPath::kLibTorch;

  const at::ScalarType type =
      at::autocast::is_autocast_enabled(at::kCPU) ? at::autocast::get_autocast_dtype(at::kCPU) : x.scalar_type();
  if (type == at::kFloat) return ProductPath::kOurs;

  const cpu::Bf16Hardware hardware = cpu::bf16_hardware();
  const bool ours_is_faster =
      hardware == cpu::Bf16Hardware::kNone || (hardware == cpu::Bf16Hardware::kVectors && by_winograd);
  return type == at::kBFloat16 && ours_is_faster ? ProductPath::kOursWidened : ProductPath::kLibTorch;
}

/// Converts an operand to float32 for our kernels, in mixed precision by way of bfloat16. An undefined tensor stays
/// undefined.
inline Tensor operand(const Tensor& given, ProductPath path) {
  if (!given.defined()) return given;
  return (path == ProductPath::kOursWidened ? given.to(at::kBFloat16) : given).to(at::kFloat);
}

/// Converts a result of our kernels to the type that autocast would have given.
inline Tensor product_result(const Tensor& result, ProductPath path) {
  return path == ProductPath::kOursWidened ? result.to(at::kBFloat16) : result;
}

}  // namespace lockstep
