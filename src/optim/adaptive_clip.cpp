#include "optim/adaptive_clip.h"

namespace lockstep {
namespace {

Tensor as_units(const Tensor& tensor) {
  const int64_t units = tensor.dim() > 1 ? tensor.size(0) : 1, length = tensor.numel() / units;
  return tensor.as_strided({units, length}, {length, 1});
}

Tensor unit_norms(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> norms(tensors.size());
  std::ranges::transform(tensors, norms.begin(),
                         [](const Tensor& tensor) { return at::linalg_vector_norm(as_units(tensor), 2, 1, true); });
  return at::cat(norms);
}

}  // namespace

void clip_adaptively(const std::vector<Tensor>& weights, const std::vector<Tensor>& gradients, double share) {
  if (weights.empty()) return;
  const Tensor limits = share * unit_norms(weights).clamp_min(1e-3), norms = unit_norms(gradients);
  const Tensor factors = at::where(norms > limits, limits / norms.clamp_min(1e-6), 1);
  for (int64_t first = 0; const Tensor& gradient : gradients) {
    const Tensor units = as_units(gradient);
    units.mul_(factors.narrow(0, first, units.size(0)));
    first += units.size(0);
  }
}

}  // namespace lockstep
