// Losses over the pixels of images. Each takes [N, C, H, W], and returns each sample's sum as [N].
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// Sums the squared error, or with `smooth` the smooth L1 loss: e * e / 2 where |e| is below 1, and |e| - 1 / 2
/// elsewhere.
Tensor pixel_regression(const Tensor& values, const Tensor& targets, bool smooth);

/// A loss that covers both cross-entropy with label smoothing and the focal loss. For one pixel it is
///
///   -sum over c of weights[c] * q[c] * (1 - p[c]) ^ gamma * log p[c]
///
/// where p is the softmax, and the target q is `on` at the label and `off` elsewhere.
struct ClassLoss {
  static ClassLoss cross_entropy(const Tensor& weights, double smoothing) {
    const double off = smoothing / static_cast<double>(weights.numel());
    return {.weights = weights, .on = 1 - smoothing + off, .off = off, .gamma = 0};
  }

  static ClassLoss focal(double gamma) { return {.weights = {}, .on = 1 + 1e-6, .off = 1e-6, .gamma = gamma}; }

  Tensor weights;  ///< One per class, or undefined for ones.
  double on, off, gamma;
};

/// Sums `loss` over each sample's pixels. `labels` is [N, H, W].
Tensor pixel_classification(const Tensor& logits, const Tensor& labels, const ClassLoss& loss, Backend backend);

}  // namespace lockstep
