#include "kernels/weight_copies.h"

#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/custom_function.h>

namespace lockstep {
namespace {

thread_local const WeightCopies* active_copies = nullptr;

/// Returns a weight's 16-bit view in `copies`, and passes that view's gradient on to the weight.
struct StandIn : torch::autograd::Function<StandIn> {
  static Tensor forward(torch::autograd::AutogradContext*, const Tensor& weight, const Tensor& copies) {
    return copies.as_strided(weight.sizes(), weight.strides(), weight.storage_offset()).detach();
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext*,
                                                 const torch::autograd::variable_list& gradients) {
    return {gradients[0], {}};
  }
};

}  // namespace

WeightCopies::WeightCopies(const Tensor& flat_parameters, std::optional<at::ScalarType> type)
    : originals_(flat_parameters) {
  if (!type) return;
  copies_ = flat_parameters.to(*type);
  active_copies = this;
}

WeightCopies::~WeightCopies() { active_copies = nullptr; }

Tensor for_autocast(const Tensor& weight) {
  if (active_copies == nullptr || !weight.is_alias_of(active_copies->originals_) ||
      !at::autocast::is_autocast_enabled(weight.device().type())) {
    return weight;
  }

  weight.set_grad_dtype(std::nullopt);  // Otherwise autograd would cast the gradient back to the weight's type.
  return StandIn::apply(weight, active_copies->copies_);
}

Tensor as_in_products(const Tensor& x) {
  return x.defined() ? at::autocast::cached_cast(type_in_products(x), x, x.device().type()) : x;
}

at::ScalarType type_in_products(const Tensor& x) {
  const at::DeviceType device = x.device().type();
  return at::autocast::is_autocast_enabled(device) ? at::autocast::get_autocast_dtype(device) : x.scalar_type();
}

}  // namespace lockstep
