#include "optim/sharpness.h"

#include "core/flat_layout.h"

namespace lockstep {

Tensor SharpnessConfig::ascent(const Tensor& parameters, const Tensor& gradients) const {
  const bool adaptive = sam == "asam";
  const Tensor scaled = adaptive ? gradients * parameters : gradients;
  return (adaptive ? scaled * parameters : scaled) * (rho / (flat_norm(scaled) + 1e-12));
}

}  // namespace lockstep
