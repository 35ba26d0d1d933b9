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

/// Returns the descendant of `owner` at a dotted path. Whatever is missing on the way is added as an empty module.
std::shared_ptr<torch::nn::Module> add_container(torch::nn::Module& owner, const std::string& path);

/// The weight and bias of a linear layer or a convolution.
struct Affine {
  /// Initialises them as torch.nn.Linear and Conv2d do. `shape` is that of the weight, with the outputs first.
  Affine(torch::nn::Module& owner, const std::string& path, at::IntArrayRef shape);

  /// Initialises them again, with normally distributed weights and a bias of zeros.
  Affine& reinit_normal(double deviation);

  /// Applies them as a linear layer on the last axis. The weight of a 1 x 1 convolution serves too.
  Tensor operator()(const Tensor& x, const LinearOptions& options = {}) const {
    return linear_layer(x, for_autocast(weight).flatten(1), for_autocast(bias), options);
  }

  Tensor weight, bias;
};

LayerNorm layer_norm(torch::nn::Module& owner, const std::string& path, int64_t width, double epsilon);

/// Global average pooling, which takes [N, C, H, W] to [N, C].
inline Tensor global_mean(const Tensor& map) { return at::adaptive_avg_pool2d(map, {1, 1}).flatten(1); }

/// Computes x + branch with stochastic depth, which timm calls DropPath. In training, each sample's branch is dropped
/// with the probability `drop`, and the others are scaled up to match.
Tensor add_branch(const Tensor& x, const Tensor& branch, double drop, bool training);

}  // namespace lockstep
