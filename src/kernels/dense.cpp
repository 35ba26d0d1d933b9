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

// Each input pixel stands for 2 x 2, so along an axis it reaches four outputs, by the taps w2, w1 + w2, w0 + w1 and w0.
Tensor upsampled_conv(const Tensor& x, const Tensor& weight) {
  Tensor wide;
  {
    const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
    const Tensor places = at::arange(4, weight.options()).unsqueeze(1) + at::arange(3, weight.options());
    const Tensor taps = ((places - 2.5).abs() < 1).type_as(weight);
    wide = at::kron(taps, taps)
               .expand({weight.size(1), 16, 9})
               .bmm(weight.permute({1, 2, 3, 0}).flatten(1, 2).contiguous());
  }
  return at::conv_transpose2d(x, wide.unflatten(1, {4, 4}).permute({0, 3, 1, 2}), {}, /*stride=*/2, /*padding=*/1);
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
