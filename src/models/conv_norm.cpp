#include "models/conv_norm.h"

#include <cmath>

#include "kernels/convolution.h"
#include "models/recompute.h"

namespace lockstep {

BatchNormState add_batch_norm(torch::nn::Module& module, int64_t channels, const NormOptions& options) {
  const auto add = [&](const char* name, const Tensor& tensor) {
    return options.frozen ? module.register_buffer(name, tensor) : module.register_parameter(name, tensor);
  };

  BatchNormState state{.weight = add("weight", at::ones(channels)),
                       .bias = add("bias", at::zeros(channels)),
                       .running_mean = module.register_buffer("running_mean", at::zeros(channels)),
                       .running_variance = module.register_buffer("running_var", at::ones(channels)),
                       .momentum = options.momentum,
                       .epsilon = options.epsilon};
  if (!options.frozen) module.register_buffer("num_batches_tracked", at::zeros({}, at::kLong));
  return state;
}

ConvNorm::ConvNorm(torch::nn::Module& owner, const std::string& conv_path, const std::string& norm_path,
                   const Shape& shape, const NormOptions& norm)
    : shape_(shape), frozen_(norm.frozen) {
  // This is kaiming_normal_ with mode="fan_out", as in torchvision.
  const double deviation = std::sqrt(2.0 / static_cast<double>(shape.out * shape.kernel * shape.kernel));
  const Tensor drawn =
      at::empty({shape.out, shape.in / shape.groups, shape.kernel, shape.kernel}).normal_(0, deviation);
  weight_ = add_container(owner, conv_path)->register_parameter("weight", drawn);

  norm_module_ = add_container(owner, norm_path);
  norm_ = add_batch_norm(*norm_module_, shape.out, norm);
}

ConvNorm& ConvNorm::reinit_uniform() {
  const double bound = 1 / std::sqrt(weight_[0].numel());
  weight_.detach().uniform_(-bound, bound);
  return *this;
}

Tensor ConvNorm::operator()(const Tensor& x, Activation activation, const Tensor& residual) const {
  const ConvOptions options{.stride = shape_.stride,
                            .padding = shape_.kernel / 2 * shape_.dilation,
                            .dilation = shape_.dilation,
                            .groups = shape_.groups};
  const bool training = !frozen_ && norm_module_->is_training();
  const bool folds_norm =
      !training && backend_for(Kernel::kNormAct, x) != Backend::kKernel && (frozen_ || has_cpu_kernel(x));

  if (!folds_norm) {
    BatchNormState norm = norm_;
    if (is_recomputing()) norm.momentum = 0;  // The first run has updated the running statistics already.
    return norm_act(convolve(x, for_autocast(weight_), options), residual, norm, activation, training);
  }

  // Without a CUDA kernel, a constant norm is folded into the weights, which are far smaller than the activations.
  const Tensor scale = norm_.weight * (norm_.running_variance + norm_.epsilon).rsqrt();
  const ConvFinish finish{.bias = at::addcmul(norm_.bias, norm_.running_mean, scale, /*value=*/-1),
                          .added = residual,
                          .relu = activation == Activation::kRelu};

  const Tensor y = convolve(x, weight_ * scale.view({-1, 1, 1, 1}), options, finish);
  return finish.relu ? y : activate(y, activation);
}

}  // namespace lockstep
