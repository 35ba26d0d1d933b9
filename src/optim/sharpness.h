// Sharpness-aware minimisation: SAM (Foret et al., 2021) and its adaptive form ASAM (Kwon et al., 2021).
#pragma once

#include "core/config/section.h"
#include "core/tensor_map.h"

namespace lockstep {

struct SharpnessConfig : Section {
  using Section::Section;

  std::string sam = option<std::string>("sam", "none", one_of({"none", "sam", "asam"}),
                                        "Take each gradient a short way uphill, at the cost of a second pass.");
  double rho = option("rho", 0.05, above(0), "How far uphill: a length for sam, a share of each weight for asam.");

  [[nodiscard]] bool enabled() const { return sam != "none"; }

  /// The perturbation that is added to `parameters` for the second pass: rho T^2 g / |T g|, where g is the gradient.
  /// T is 1 for SAM, and the size of each parameter for ASAM.
  [[nodiscard]] Tensor ascent(const Tensor& parameters, const Tensor& gradients) const;
};

}  // namespace lockstep
