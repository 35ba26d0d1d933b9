#include "models/conv_norm.h"

#include <cmath>

namespace lockstep {
namespace {

Tensor convolve(const Tensor& x, const Tensor& weight, const ConvNorm::Shape& shape) {
  // For a strided 1 x 1 convolution of fewer channels than a vector holds, oneDNN's weight gradient writes past its
  // workspace (github.com/uxlfoundation/oneDNN/issues/6035). Taking the pixels first is the same sum.
  constexpr int64_t kWidestVector = 16;
  if (x.is_cpu() && shape.kernel == 1 && shape.stride > 1 && shape.in < kWidestVector) {
    return at::conv2d(x.slice(2, 0, {}, shape.stride).slice(3, 0, {}, shape.stride), weight);
  }
  return at::conv2d(x, weight, {}, shape.stride, shape.kernel / 2);
}

}  // namespace

std::shared_ptr<torch::nn::Module> add_container(torch::nn::Module& owner, const std::string& name) {
  return owner.register_module(name, std::make_shared<torch::nn::Module>());
}

BatchNormState add_batch_norm(torch::nn::Module& module, int64_t channels) {
  BatchNormState state{module.register_parameter("weight", at::ones(channels)),
                       module.register_parameter("bias", at::zeros(channels)),
                       module.register_buffer("running_mean", at::zeros(channels)),
                       module.register_buffer("running_var", at::ones(channels))};
  module.register_buffer("num_batches_tracked", at::zeros({}, at::kLong));
  return state;
}

ConvNorm::ConvNorm(torch::nn::Module& owner, const std::string& conv_name, const std::string& norm_name,
                   const Shape& shape)
    : shape_(shape) {
  const double deviation =
      std::sqrt(2.0 / static_cast<double>(shape.out * shape.kernel * shape.kernel));  // He's, by fan-out.
  weight_ = add_container(owner, conv_name)
                ->register_parameter(
                    "weight", at::empty({shape.out, shape.in, shape.kernel, shape.kernel}).normal_(0, deviation));
  norm_module_ = add_container(owner, norm_name);
  norm_ = add_batch_norm(*norm_module_, shape.out);
}

Tensor ConvNorm::operator()(const Tensor& x, Activation activation, const Tensor& residual) const {
  return norm_act(convolve(x, weight_, shape_), residual, norm_, activation, norm_module_->is_training());
}

}  // namespace lockstep
