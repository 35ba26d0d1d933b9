#include "kernels/dense.h"

namespace lockstep {
namespace {

/// With the channels last, where they lie in memory.
Tensor pixel_log_softmax(const Tensor& logits) { return logits.permute({0, 2, 3, 1}).log_softmax(3); }

Tensor one_hot_like(const Tensor& labels, const Tensor& like) {
  return (labels.unsqueeze(3) == at::arange(like.size(3), labels.options())).type_as(like);
}

Tensor sum_each(const Tensor& values) { return values.sum(at::IntArrayRef{1, 2, 3}); }

}  // namespace

Tensor channel_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon) {
  return at::layer_norm(x.permute({0, 2, 3, 1}), x.size(1), weight, bias, epsilon).permute({0, 3, 1, 2});
}

Tensor gelu_grn(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor y = at::gelu(x);
  const Tensor norms = at::linalg_vector_norm(y, 2, at::IntArrayRef{1, 2}, /*keepdim=*/true, weight.scalar_type());
  const Tensor gain = 1 + weight * norms / (norms.mean(3, /*keepdim=*/true) + 1e-6);
  return y * gain.type_as(y) + bias.type_as(y);
}

Tensor upsample_concat(const Tensor& x, const Tensor& skip) {
  const c10::impl::ExcludeDispatchKeyGuard as_it_is(c10::autocast_dispatch_keyset);  // Copies need no more precision.
  const Tensor larger = at::upsample_nearest2d(x, {2 * x.size(2), 2 * x.size(3)});
  return skip.defined() ? at::cat({larger, skip.type_as(x)}, 1) : larger;
}

Tensor pixel_regression(const Tensor& values, const Tensor& targets, bool smooth) {
  return sum_each(smooth ? at::smooth_l1_loss(values, targets, at::Reduction::None) : (values - targets).square());
}

Tensor pixel_cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& weights, double smoothing) {
  const Tensor log_p = pixel_log_softmax(logits);
  const Tensor wanted = one_hot_like(labels, log_p) * (1 - smoothing) + smoothing / static_cast<double>(logits.size(1));
  return -sum_each(log_p * (wanted * weights));
}

Tensor pixel_focal(const Tensor& logits, const Tensor& labels, double gamma) {
  const Tensor log_p = pixel_log_softmax(logits);
  // The floor keeps the gradient finite where p is 1 and gamma is below 1.
  return -sum_each((1 - log_p.exp()).clamp_min(1e-12).pow(gamma) * log_p * (one_hot_like(labels, log_p) + 1e-6));
}

}  // namespace lockstep
