#include "optim/sharpness.h"

#include "core/flat_layout.h"

namespace lockstep {

Tensor SharpnessConfig::ascent(const Tensor& parameters, const Tensor& gradients) const {
  const bool adaptive = sam == "asam";
  const Tensor scaled = adaptive ? gradients * parameters : gradients;
  const Tensor step_size = rho / (flat_norm(scaled) + 1e-12);
  const Tensor direction = adaptive ? scaled * parameters : scaled;
  return direction * step_size;
}

}  // namespace lockstep
