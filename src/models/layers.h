// Small layers. Each registers its tensors with an owner, under the names that PyTorch models give them.
#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <string>

#include "kernels/layer_norm.h"
#include "kernels/linear.h"
#include "kernels/weight_copies.h"

namespace lockstep {

using Layer = std::function<Tensor(const Tensor&)>;

/// The descendant of `owner` at a dotted path. Whatever is missing on the way is added as an empty module.
std::shared_ptr<torch::nn::Module> add_container(torch::nn::Module& owner, const std::string& path);

/// The tensors of a linear layer or a convolution.
struct Affine {
  /// Drawn as PyTorch draws them.
  Affine(torch::nn::Module& owner, const std::string& path, at::IntArrayRef shape);

  /// Draws them again: the weights from a normal distribution, and the bias as zeros.
  Affine& normal(double deviation);

  /// As a linear layer, on the last axis.
  Tensor operator()(const Tensor& x, const LinearOptions& options = {}) const {
    return linear_layer(x, for_autocast(weight).flatten(1), for_autocast(bias), options);
  }

  Tensor weight, bias;
};

LayerNorm layer_norm(torch::nn::Module& owner, const std::string& path, int64_t width, double epsilon);

/// [N, C, H, W] to [N, C].
inline Tensor global_mean(const Tensor& map) { return at::adaptive_avg_pool2d(map, {1, 1}).flatten(1); }

/// x + branch. In training each sample's branch is dropped with this chance, and the others are scaled up to match.
Tensor add_branch(const Tensor& x, const Tensor& branch, double drop, bool training);

}  // namespace lockstep
