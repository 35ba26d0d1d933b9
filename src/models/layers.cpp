#include "models/layers.h"

#include <torch/csrc/autograd/custom_function.h>

#include <cmath>

#include "core/text.h"
#include "models/recompute.h"

namespace lockstep {
namespace {

/// Computes x + branch * kept * scale. Its gradient takes one kernel launch, where autograd's own would take two.
struct AddKept : torch::autograd::Function<AddKept> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& branch,
                        const Tensor& kept, double scale) {
    context->save_for_backward({kept});
    context->saved_data["scale"] = scale;
    return at::addcmul(x, branch, kept, scale);
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const Tensor& dy = gradients[0];
    const Tensor kept = context->get_saved_variables()[0];
    const double scale = context->saved_data["scale"].toDouble();
    return {dy, at::native_dropout_backward(dy, kept, scale), {}, {}};
  }
};

}  // namespace

std::shared_ptr<torch::nn::Module> add_container(torch::nn::Module& owner, const std::string& path) {
  std::shared_ptr<torch::nn::Module> module;
  for (const std::string& name : split_words(path, ".")) {
    torch::nn::Module& parent = module ? *module : owner;
    const auto children = parent.named_children();
    module =
        children.contains(name) ? children[name] : parent.register_module(name, std::make_shared<torch::nn::Module>());
  }
  return module;
}

Affine::Affine(torch::nn::Module& owner, const std::string& path, at::IntArrayRef shape) {
  const auto module = add_container(owner, path);
  const int64_t fan_in = c10::multiply_integers(shape.slice(1));
  const double bound = 1 / std::sqrt(fan_in);
  weight = module->register_parameter("weight", at::empty(shape).uniform_(-bound, bound));
  bias = module->register_parameter("bias", at::empty(shape[0]).uniform_(-bound, bound));
}

Affine& Affine::reinit_normal(double deviation) {
  weight.detach().normal_(0, deviation);
  bias.detach().zero_();
  return *this;
}

LayerNorm layer_norm(torch::nn::Module& owner, const std::string& path, int64_t width, double epsilon) {
  const auto module = add_container(owner, path);
  return {.weight = module->register_parameter("weight", at::ones(width)),
          .bias = module->register_parameter("bias", at::zeros(width)),
          .epsilon = epsilon};
}

Tensor add_branch(const Tensor& x, const Tensor& branch, double drop, bool training) {
  if (!training || drop == 0) return x + branch;

  const at::ScalarType type = x.is_cpu() ? branch.scalar_type() : at::kBool;
  const Tensor kept = drawn_once([&] { return branch.new_empty({x.size(0), 1, 1, 1}, type).bernoulli_(1 - drop); });

  const double scale = 1 / (1 - drop);
  return x.is_cpu() ? at::addcmul(x, branch, kept, scale) : AddKept::apply(x, branch, kept, scale);
}

}  // namespace lockstep
