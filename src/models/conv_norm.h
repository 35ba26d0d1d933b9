#pragma once

#include <torch/nn/module.h>

#include <string>

#include "kernels/norm_act.h"

namespace lockstep {

/// A convolution without bias and its batch norm. It is not a module itself: both register with `owner`, so that the
/// weights have the names that PyTorch models give them.
class ConvNorm {
 public:
  struct Shape {
    int64_t in, out, kernel, stride = 1;
  };

  ConvNorm(torch::nn::Module& owner, const std::string& conv_name, const std::string& norm_name, const Shape& shape);

  /// activation(norm(conv(x)) + residual)
  Tensor operator()(const Tensor& x, Activation activation, const Tensor& residual = {}) const;

 private:
  Shape shape_;
  Tensor weight_;
  std::shared_ptr<torch::nn::Module> norm_module_;
  BatchNormState norm_;
};

/// Gives `module` the tensors of a batch norm.
BatchNormState add_batch_norm(torch::nn::Module& module, int64_t channels);

/// An empty module, registered with `owner`, that gives its children a common prefix.
std::shared_ptr<torch::nn::Module> add_container(torch::nn::Module& owner, const std::string& name);

}  // namespace lockstep
