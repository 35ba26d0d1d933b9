#include "kernels/update.h"

namespace lockstep {
namespace {

using kernels::UpdateRule;

void plain_sgd(const UpdateRule& rule, const UpdateInputs& in) {
  if (rule.momentum > 0 && rule.dampening > 0) {
    // PyTorch's first velocity is the undampened gradient. Starting from this value gives that result without a branch
    // on the host.
    const Tensor start = in.gradients.add(in.parameters, in.weight_decay) * (rule.dampening / rule.momentum);
    in.state[0].copy_(at::where((in.updates == 1) & (in.skip == 0), start, in.state[0]));
  }

  at::_fused_sgd_(in.parameters, in.gradients, in.state, in.weight_decay, rule.momentum, in.rate, rule.dampening,
                  rule.nesterov,
                  /*maximize=*/false, /*is_first_step=*/false, /*grad_scale=*/{}, in.skip);
}

void plain_adam(const UpdateRule& rule, const UpdateInputs& in) {
  const auto call = rule.kind == UpdateRule::Kind::kAdamW ? at::_ops::_fused_adamw__tensor_lr::call
                                                          : at::_ops::_fused_adam__tensor_lr::call;
  call(in.parameters, in.gradients, in.state[0], in.state[1], at::TensorList(in.state).slice(2), in.updates, in.rate,
       rule.momentum, rule.square_momentum, in.weight_decay, rule.epsilon, /*amsgrad=*/in.state.size() > 2,
       /*maximize=*/false, /*grad_scale=*/{}, in.skip);
}

void fused_update(const UpdateRule& rule, const UpdateInputs& in, Backend backend) {
  const auto state = [&](size_t i) { return i < in.state.size() ? in.state[i].data_ptr<float>() : nullptr; };
  const Tensor rate = in.rate.to(at::kFloat);
  const kernels::FlatUpdate flat{.count = in.parameters.numel(),
                                 .parameters = in.parameters.data_ptr<float>(),
                                 .velocity = state(0),
                                 .squares = state(1),
                                 .greatest_squares = state(2),
                                 .average = pointer_or_null<float>(in.average),
                                 .gradients = in.gradients.const_data_ptr<float>(),
                                 .divisor = pointer_or_null<float>(in.divisor),
                                 .rate = rate.const_data_ptr<float>(),
                                 .updates = in.updates.const_data_ptr<float>(),
                                 .skip = in.skip.const_data_ptr<float>(),
                                 .weight_decay = static_cast<float>(in.weight_decay),
                                 .average_share = static_cast<float>(in.average_share)};

  if (backend == Backend::kKernel) {
    kernels::update(rule, flat, stream_of(in.parameters));
  } else {
    RECORD_FUNCTION("lockstep::update", {in.parameters});
    cpu::table().update(rule, flat);
  }
}

}  // namespace

void update(const UpdateRule& rule, const UpdateInputs& in, Backend backend) {
  if (in.parameters.numel() == 0) return;
  if (backend != Backend::kTwin) {
    fused_update(rule, in, backend);
    return;
  }

  if (in.divisor.defined()) in.gradients.div_(in.divisor);
  if (rule.kind == UpdateRule::Kind::kSgd) {
    plain_sgd(rule, in);
  } else {
    plain_adam(rule, in);
  }
  if (in.average.defined()) move_average(in.average, in.parameters, in.average_share, in.skip);
}

}  // namespace lockstep
