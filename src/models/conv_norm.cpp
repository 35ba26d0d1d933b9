#include "models/conv_norm.h"

#include <cmath>

#include "kernels/columns.h"
#include "models/recompute.h"

namespace lockstep {

BatchNormState add_batch_norm(torch::nn::Module& module, int64_t channels, const NormOptions& options) {
  const auto add = [&](const char* name, const Tensor& tensor) {
    return options.frozen ? module.register_buffer(name, tensor) : module.register_parameter(name, tensor);
  };
  BatchNormState state{add("weight", at::ones(channels)),
                       add("bias", at::zeros(channels)),
                       module.register_buffer("running_mean", at::zeros(channels)),
                       module.register_buffer("running_var", at::ones(channels)),
                       options.momentum,
                       options.epsilon};
  if (!options.frozen) module.register_buffer("num_batches_tracked", at::zeros({}, at::kLong));
  return state;
}

ConvNorm::ConvNorm(torch::nn::Module& owner, const std::string& conv_path, const std::string& norm_path,
                   const Shape& shape, const NormOptions& norm)
    : shape_(shape), frozen_(norm.frozen) {
  const double deviation = std::sqrt(2.0 / static_cast<double>(shape.out * shape.kernel * shape.kernel));  // He's.
  const Tensor drawn =
      at::empty({shape.out, shape.in / shape.groups, shape.kernel, shape.kernel}).normal_(0, deviation);
  weight_ = add_container(owner, conv_path)->register_parameter("weight", drawn);
  norm_module_ = add_container(owner, norm_path);
  norm_ = add_batch_norm(*norm_module_, shape.out, norm);
}

ConvNorm& ConvNorm::uniform() {
  const double bound = 1 / std::sqrt(weight_[0].numel());
  weight_.detach().uniform_(-bound, bound);
  return *this;
}

Tensor ConvNorm::convolve(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
  // For a strided 1 x 1 convolution of fewer channels than a vector holds, oneDNN's weight gradient writes past its
  // workspace (github.com/uxlfoundation/oneDNN/issues/6035). Taking the pixels first is the same sum.
  constexpr int64_t kWidestVector = 16;
  if (x.is_cpu() && shape_.kernel == 1 && shape_.stride > 1 && shape_.in < kWidestVector) {
    return at::conv2d(x.slice(2, 0, {}, shape_.stride).slice(3, 0, {}, shape_.stride), weight, bias);
  }
  return at::conv2d(x, weight, bias, shape_.stride, shape_.kernel / 2 * shape_.dilation, shape_.dilation,
                    shape_.groups);
}

Tensor ConvNorm::operator()(const Tensor& x, Activation activation, const Tensor& residual) const {
  if (!frozen_) {
    BatchNormState norm = norm_;
    if (is_recomputing()) norm.momentum = 0;
    return norm_act(convolve(x, for_autocast(weight_)), residual, norm, activation, norm_module_->is_training());
  }
  // A constant norm folds into the weights, which are far smaller than the activations.
  const Tensor scale = norm_.weight * (norm_.running_variance + norm_.epsilon).rsqrt();
  const Tensor weight = weight_ * scale.view({-1, 1, 1, 1}),
               bias = at::addcmul(norm_.bias, norm_.running_mean, scale, -1);
  if (activation != Activation::kRelu)
    return activate(residual.defined() ? convolve(x, weight, bias) + residual : convolve(x, weight, bias), activation);
  const Tensor y = convolve(x, weight);
  return bias_relu(y, residual, bias, column_backend_for(y));
}

}  // namespace lockstep
