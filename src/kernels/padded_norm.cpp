#include "kernels/padded_norm.h"

#include "kernels/cpu_norm.h"

namespace lockstep {
namespace {

Tensor plain_padded_norm(const Tensor& x, const Tensor& used_rows, const BatchNormState& norm) {
  const Tensor used = (at::arange(x.size(0), used_rows.options()) < used_rows).unsqueeze(1);
  const Tensor rows = used_rows.clamp_min(2).type_as(x);
  const Tensor has_statistics = used_rows >= 2;

  const Tensor mean = at::where(has_statistics, at::where(used, x, 0).sum(0) / rows, norm.running_mean);
  const Tensor centred = at::where(used, x - mean, 0);
  const Tensor squares = centred.square().sum(0);
  const Tensor variance = at::where(has_statistics, squares / rows, norm.running_variance);

  Tensor y = at::where(used, centred * (variance + norm.epsilon).rsqrt() * norm.weight + norm.bias, 0);

  const at::NoGradGuard no_grad;
  norm.running_mean.lerp_(mean, has_statistics.type_as(x) * norm.momentum);
  norm.running_variance.lerp_(squares / (rows - 1), has_statistics.type_as(x) * norm.momentum);
  return y;
}

}  // namespace

Tensor padded_norm_act(const Tensor& x, const Tensor& used_rows, const BatchNormState& norm, Activation activation,
                       Backend backend, const Dropout& dropout) {
  if (backend == Backend::kKernel) {
    const bool fused = dropout.key.defined();
    const Tensor y = fused_padded_norm_act(x, used_rows, norm, activation, fused ? dropout : Dropout{});
    return fused ? y : dropout(y);
  }
  if (backend == Backend::kLoop) {
    return dropout(cpu_norm_act(x, {}, *used_rows.const_data_ptr<int32_t>(), norm, activation, /*training=*/true));
  }
  return dropout(activate(plain_padded_norm(x, used_rows, norm), activation));
}

}  // namespace lockstep
