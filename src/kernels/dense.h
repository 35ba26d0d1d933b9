// Parts of a segmentation network, written in ATen.
#pragma once

#include "core/tensor_map.h"

namespace lockstep {

/// Layer norm over the channels of each pixel of [N, C, H, W].
Tensor channel_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon);

/// The padded 3 x 3 convolution of `x` at twice its size, by the nearest pixel. The larger map is never made: a
/// transposed 4 x 4 convolution gives the same with 4/9 of the products.
Tensor upsampled_conv(const Tensor& x, const Tensor& weight);

// Each loss takes [N, C, H, W] and returns each sample's sum, as [N]. Labels are [N, H, W].

/// Of e * e; or with `smooth`, of e * e / 2 below 1 and |e| - 1 / 2 from there.
Tensor pixel_regression(const Tensor& values, const Tensor& targets, bool smooth);

/// Of -sum over c of weights[c] * q[c] * log p[c], where q is the label with `smoothing` spread over all channels.
Tensor pixel_cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& weights, double smoothing);

/// Of -sum over c of (one-hot + 1e-6) * (1 - p[c]) ^ gamma * log p[c].
Tensor pixel_focal(const Tensor& logits, const Tensor& labels, double gamma);

}  // namespace lockstep
