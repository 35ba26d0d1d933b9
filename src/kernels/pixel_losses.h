// Each loss takes [N, C, H, W] and returns each sample's sum, as [N].
#pragma once

#include "kernels/backend.h"

namespace lockstep {

/// Of e * e; or with `smooth`, of e * e / 2 below 1 and |e| - 1 / 2 from there.
Tensor pixel_regression(const Tensor& values, const Tensor& targets, bool smooth);

/// -sum over c of weights[c] * q[c] * (1 - p[c]) ^ gamma * log p[c], where q is `on` at the label and `off` elsewhere.
struct ClassLoss {
  static ClassLoss cross_entropy(const Tensor& weights, double smoothing) {
    const double off = smoothing / static_cast<double>(weights.numel());
    return {weights, 1 - smoothing + off, off, 0};
  }

  static ClassLoss focal(double gamma) { return {{}, 1 + 1e-6, 1e-6, gamma}; }

  Tensor weights;  ///< Undefined for ones.
  double on, off, gamma;
};

/// The labels are [N, H, W].
Tensor pixel_classification(const Tensor& logits, const Tensor& labels, const ClassLoss& loss, Backend backend);

}  // namespace lockstep
