// A convolution followed by batch norm, the building block of ResNets, MobileNets and AFFNet.
#pragma once

#include "kernels/norm_act.h"
#include "models/layers.h"

namespace lockstep {

struct NormOptions {
  bool frozen = false;  ///< Makes all four tensors constants, in training too, as in torchvision's FrozenBatchNorm2d.
  double epsilon = 1e-5;
  double momentum = 0.1;
};

/// A convolution without bias and its batch norm. It is not a module itself: both register with `owner`, so that the
/// weights have the names that PyTorch models give them.
class ConvNorm {
 public:
  /// The convolution is padded, so that only its stride changes the size of the map.
  struct Shape {
    int64_t in;
    int64_t out;
    int64_t kernel;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t groups = 1;
  };

  ConvNorm(torch::nn::Module& owner, const std::string& conv_path, const std::string& norm_path, const Shape& shape,
           const NormOptions& norm);

  /// Initialises the convolution's weights again, as torch.nn.Conv2d does by default.
  ConvNorm& reinit_uniform();

  /// Computes activation(norm(conv(x)) + residual).
  Tensor operator()(const Tensor& x, Activation activation, const Tensor& residual = {}) const;

 private:
  Shape shape_;
  bool frozen_;
  Tensor weight_;
  std::shared_ptr<torch::nn::Module> norm_module_;
  BatchNormState norm_;
};

/// Registers the parameters and buffers of a batch norm with `module`, under PyTorch's names.
BatchNormState add_batch_norm(torch::nn::Module& module, int64_t channels, const NormOptions& options = {});

}  // namespace lockstep
