#include "kernels/columns.h"

#include <torch/csrc/autograd/custom_function.h>

namespace lockstep {
namespace {

using kernels::ColumnStep;

constexpr double kGrnEpsilon = 1e-6;

/// Each pass works out GELU again, so only its input is kept.
struct GeluGrn : torch::autograd::Function<GeluGrn> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const Tensor& bias, Backend backend) {
    const Tensor norms = run_columns(ColumnStep::kGrnSquares, backend, {x}).first_sum.sqrt();
    const Tensor mean = norms.mean(1, /*keepdim=*/true) + kGrnEpsilon, shares = norms / mean,
                 gain = 1 + weight * shares;
    context->save_for_backward({x, weight, norms, mean, shares, gain});
    context->saved_data["loop"] = backend == Backend::kLoop;
    return run_columns(ColumnStep::kGrnScale, backend, {x, {}, {gain, bias}}).out;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const Tensor &x = saved[0], &norms = saved[2], &shares = saved[4], dy = packed(gradients[0]);
    const Backend backend = context->saved_data["loop"].toBool() ? Backend::kLoop : Backend::kKernel;
    const auto [unused, dgain, dbias] = run_columns(ColumnStep::kGrnSums, backend, {x, dy});
    const Tensor dshares = dgain * saved[1],
                 dnorms = (dshares - (dshares * shares).mean(1, /*keepdim=*/true)) / saved[3];
    const Tensor slope = at::where(norms > 0, dnorms / norms, 0);
    const Tensor dx = run_columns(ColumnStep::kGrnGradient, backend, {x, dy, {saved[5], slope}}).out;
    return {dx, (dgain * shares).sum(0), dbias.sum(0), {}};
  }
};

struct BiasRelu : torch::autograd::Function<BiasRelu> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& bias,
                        const std::optional<Tensor>& other, Backend backend) {
    Tensor y = run_columns(ColumnStep::kBiasRelu, backend, {x, other.value_or(Tensor()), {bias}}).out;
    context->save_for_backward({y});
    context->saved_data["loop"] = backend == Backend::kLoop;
    context->saved_data["other"] = other.has_value();
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const Backend backend = context->saved_data["loop"].toBool() ? Backend::kLoop : Backend::kKernel;
    const auto [dx, dbias, unused] =
        run_columns(ColumnStep::kReluGradient, backend, {context->get_saved_variables()[0], gradients[0]});
    return {dx, dbias.sum(0), context->saved_data["other"].toBool() ? dx : Tensor(), {}};
  }
};

}  // namespace

Tensor gelu_grn(const Tensor& x, const Tensor& weight, const Tensor& bias, Backend backend) {
  if (backend != Backend::kTwin) return GeluGrn::apply(x, weight, bias, backend);
  const Tensor y = at::gelu(x);
  const Tensor norms = at::linalg_vector_norm(y, 2, at::IntArrayRef{1, 2}, /*keepdim=*/true, weight.scalar_type());
  const Tensor gain = 1 + weight * norms / (norms.mean(3, /*keepdim=*/true) + kGrnEpsilon);
  return y * gain.type_as(y) + bias.type_as(y);
}

Tensor bias_relu(const Tensor& x, const Tensor& other, const Tensor& bias, Backend backend) {
  if (backend == Backend::kTwin)
    return ((other.defined() ? x + other.type_as(x) : x) + bias.type_as(x).view({-1, 1, 1})).relu_();
  const auto second = other.defined() ? std::optional(other.type_as(x).permute({0, 2, 3, 1})) : std::nullopt;
  return BiasRelu::apply(x.permute({0, 2, 3, 1}), bias, second, backend).permute({0, 3, 1, 2});
}

}  // namespace lockstep
