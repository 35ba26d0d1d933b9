// One cast of all weights to 16 bits, in place of autocast's cast of each weight and of each gradient.
#pragma once

#include <optional>

#include "core/tensor_map.h"

namespace lockstep {

/// While one lives, `for_autocast` on this thread gives views of its copy. It is made for each pass, and not by the
/// optimizer, since SAM's ascent and a resume change the weights too.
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

/// For a parameter that goes straight into a convolution or a matrix product: what autocast would cast it to, or itself
/// if there is no copy. Its gradient then arrives in 16 bits.
Tensor for_autocast(const Tensor& weight);

/// The type that `x` has inside a convolution or a matrix product: autocast's, or its own.
at::ScalarType type_in_products(const Tensor& x);

/// For a tensor that goes into several products. A GPU gets it in their type, since autocast would cast it for each.
inline Tensor cast_once(const Tensor& x) { return x.is_cpu() ? x : x.to(type_in_products(x)); }

}  // namespace lockstep
