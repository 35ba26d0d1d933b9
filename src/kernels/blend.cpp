#include "kernels/blend.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/backend.h"

namespace lockstep {
namespace {

/// Autograd would take four passes for the gradients, and this takes one.
struct CpuBlend : torch::autograd::Function<CpuBlend> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, const Tensor& epsilon,
                        const Tensor& rest) {
    RECORD_FUNCTION("lockstep::blend", {input});
    const Tensor x = packed(input), others = packed(rest);
    Tensor y = at::empty_like(x);
    cpu::table().blend_forward({x.numel(), 1 + *epsilon.const_data_ptr<float>(), x.const_data_ptr<float>()},
                               others.const_data_ptr<float>(), y.data_ptr<float>());
    context->save_for_backward({x, epsilon});
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    RECORD_FUNCTION("lockstep::blend_backward", {gradients[0]});
    const auto saved = context->get_saved_variables();
    const Tensor &x = saved[0], &epsilon = saved[1];
    const Tensor dy = packed(gradients[0]), dx = at::empty_like(x), depsilon = at::empty_like(epsilon);
    cpu::table().blend_backward({x.numel(), 1 + *epsilon.const_data_ptr<float>(), x.const_data_ptr<float>()},
                                dy.const_data_ptr<float>(), dx.data_ptr<float>(), depsilon.data_ptr<float>());
    return {dx, depsilon, dy};
  }
};

}  // namespace

Tensor blend(const Tensor& x, const Tensor& epsilon, const Tensor& rest) {
  if (has_cpu_kernel(x) && has_cpu_kernel(rest) && x.sizes() == rest.sizes()) return CpuBlend::apply(x, epsilon, rest);
  return at::addcmul(rest, x, 1 + epsilon);
}

}  // namespace lockstep
