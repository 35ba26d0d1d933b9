// Casts all weights to 16 bits at once, in place of autocast's separate cast of each weight and of each gradient.
#pragma once

#include <optional>

#include "core/tensor_map.h"

namespace lockstep {

/// Holds a 16-bit copy of the flat parameters. While it lives, `for_autocast` on this thread returns views of that
/// copy. Each pass makes its own, and not the optimizer, because SAM's ascent and a resume change the weights too.
class WeightCopies {
 public:
  /// With no `type` it does nothing.
  WeightCopies(const Tensor& flat_parameters, std::optional<at::ScalarType> type);
  WeightCopies(const WeightCopies&) = delete;
  WeightCopies& operator=(const WeightCopies&) = delete;
  ~WeightCopies();

 private:
  friend Tensor for_autocast(const Tensor& weight);

  Tensor originals_, copies_;
};

/// Returns the 16-bit copy of a parameter that goes straight into a convolution or a matrix product, or the parameter
/// itself if there is no copy. With a copy, the parameter's gradient arrives in 16 bits.
Tensor for_autocast(const Tensor& weight);

/// The type that `x` has inside a convolution or a matrix product: autocast's, or its own.
at::ScalarType type_in_products(const Tensor& x);

/// Casts `x`, which may be undefined, as autocast does on the way into a convolution or a matrix product.
Tensor as_in_products(const Tensor& x);

/// Casts a tensor that goes into several products to their type, so that autocast does not cast it for each. On the CPU
/// it does nothing.
inline Tensor cast_once(const Tensor& x) { return x.is_cpu() ? x : x.to(type_in_products(x)); }

}  // namespace lockstep
