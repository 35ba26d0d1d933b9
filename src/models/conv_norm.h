#pragma once

#include "kernels/norm_act.h"
#include "models/layers.h"

namespace lockstep {

struct NormOptions {
  bool frozen = false;  ///< Its four tensors are constants, in training too.
  double epsilon = 1e-5, momentum = 0.1;
};

/// A convolution without bias and its batch norm. It is not a module itself: both register with `owner`, so that the
/// weights have the names that PyTorch models give them.
class ConvNorm {
 public:
  struct Shape {
    int64_t in, out, kernel, stride = 1, dilation = 1, groups = 1;
  };

  ConvNorm(torch::nn::Module& owner, const std::string& conv_path, const std::string& norm_path, const Shape& shape,
           const NormOptions& norm);

  /// Draws the weights again, as PyTorch draws a convolution's.
  ConvNorm& uniform();

  /// activation(norm(conv(x)) + residual)
  Tensor operator()(const Tensor& x, Activation activation, const Tensor& residual = {}) const;

 private:
  Shape shape_;
  bool frozen_;
  Tensor weight_;
  std::shared_ptr<torch::nn::Module> norm_module_;
  BatchNormState norm_;
};

/// Gives `module` the tensors of a batch norm.
BatchNormState add_batch_norm(torch::nn::Module& module, int64_t channels, const NormOptions& options = {});

}  // namespace lockstep
