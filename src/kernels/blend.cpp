#include "kernels/blend.h"

#include <torch/csrc/autograd/custom_function.h>

namespace lockstep {
namespace {

/// The CPU's kernel. It computes all gradients in one pass, where autograd would take four.
struct CpuBlend : torch::autograd::Function<CpuBlend> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, const Tensor& epsilon,
                        const Tensor& rest) {
    RECORD_FUNCTION("lockstep::blend", {input});
    const Tensor x = packed(input);
    const Tensor others = packed(rest);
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
    const Tensor& x = saved[0];
    const Tensor& epsilon = saved[1];

    const Tensor dy = packed(gradients[0]);
    const Tensor dx = at::empty_like(x);
    const Tensor depsilon = at::empty_like(epsilon);
    cpu::table().blend_backward({x.numel(), 1 + *epsilon.const_data_ptr<float>(), x.const_data_ptr<float>()},
                                dy.const_data_ptr<float>(), dx.data_ptr<float>(), depsilon.data_ptr<float>());
    return {dx, depsilon, dy};
  }
};

struct FusedBlend : torch::autograd::Function<FusedBlend> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, const Tensor& epsilon,
                        const Tensor& rest) {
    const Tensor x = input.contiguous();
    const Tensor others = rest.contiguous();
    Tensor y = at::empty_like(x);
    kernels::blend(x.numel(), {x.data_ptr(), others.data_ptr(), y.data_ptr()}, epsilon.const_data_ptr<float>(),
                   /*depsilon=*/nullptr, stream_of(x));

    context->save_for_backward({x, epsilon});
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const Tensor& x = saved[0];
    const Tensor& epsilon = saved[1];

    const Tensor dy = gradients[0].contiguous();
    const Tensor dx = at::empty_like(x);
    const Tensor depsilon = at::empty_like(epsilon);
    kernels::blend(x.numel(), {x.data_ptr(), dy.data_ptr(), dx.data_ptr()}, epsilon.const_data_ptr<float>(),
                   depsilon.data_ptr<float>(), stream_of(x));
    return {dx, depsilon, dy};
  }
};

}  // namespace

Tensor blend(const Tensor& x, const Tensor& epsilon, const Tensor& rest) {
  const bool fits = x.scalar_type() == at::kFloat && rest.scalar_type() == at::kFloat && x.sizes() == rest.sizes();
  return blend(x, epsilon, rest, fits ? backend_for(Kernel::kBlend, x) : Backend::kTwin);
}

Tensor blend(const Tensor& x, const Tensor& epsilon, const Tensor& rest, Backend backend) {
  if (backend == Backend::kKernel) return FusedBlend::apply(x, epsilon, rest);
  if (backend == Backend::kLoop) return CpuBlend::apply(x, epsilon, rest);
  return at::addcmul(rest, x, 1 + epsilon);
}

}  // namespace lockstep
