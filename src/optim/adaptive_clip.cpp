#include "optim/adaptive_clip.h"

namespace lockstep {
namespace {

/// A view [units, values per unit]. A unit is a slice along the first axis, or the whole of a vector.
Tensor as_units(const Tensor& tensor) {
  const int64_t units = tensor.dim() > 1 ? tensor.size(0) : 1;
  const int64_t length = tensor.numel() / units;
  return tensor.as_strided({units, length}, {length, 1});
}

/// The L2 norm of each unit of all the tensors, as [units, 1].
Tensor unit_norms(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> norms;
  norms.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    norms.push_back(at::linalg_vector_norm(as_units(tensor), /*ord=*/2, /*dim=*/1, /*keepdim=*/true));
  }
  return at::cat(norms);
}

}  // namespace

void clip_adaptively(const std::vector<Tensor>& weights, const std::vector<Tensor>& gradients, double share) {
  constexpr double kLeastWeightNorm = 1e-3;  // Without it, weights that start at 0 could never move.
  constexpr double kLeastGradientNorm = 1e-6;
  if (weights.empty()) return;

  const Tensor limits = share * unit_norms(weights).clamp_min(kLeastWeightNorm);
  const Tensor norms = unit_norms(gradients);
  const Tensor factors = at::where(norms > limits, limits / norms.clamp_min(kLeastGradientNorm), 1);

  int64_t first = 0;
  for (const Tensor& gradient : gradients) {
    const Tensor units = as_units(gradient);
    units.mul_(factors.narrow(0, first, units.size(0)));
    first += units.size(0);
  }
}

}  // namespace lockstep
