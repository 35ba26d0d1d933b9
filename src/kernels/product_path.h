// Who works out a convolution or a matrix product: our CPU kernels, which are of 32 bits, or LibTorch.
#pragma once

#include <ATen/autocast_mode.h>

#include "kernels/backend.h"

namespace lockstep {

enum class ProductPath : uint8_t {
  kLibTorch,
  kOurs,
  kOursWidened,  ///< In mixed precision: the operands and the result are rounded to bfloat16.
};

/// In bfloat16, oneDNN is about twice as fast as in 32 bits with AVX-512's instructions for it, and many times with
/// AMX. Winograd's method saves more than the former does, but would lose too many digits in 16 bits.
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

/// An operand for our kernels. An undefined one stays so.
inline Tensor operand(const Tensor& given, ProductPath path) {
  if (!given.defined()) return given;
  return (path == ProductPath::kOursWidened ? given.to(at::kBFloat16) : given).to(at::kFloat);
}

inline Tensor product_result(const Tensor& result, ProductPath path) {
  return path == ProductPath::kOursWidened ? result.to(at::kBFloat16) : result;
}

}  // namespace lockstep
