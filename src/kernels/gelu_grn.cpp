#include "kernels/gelu_grn.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/run_columns.h"

namespace lockstep {
namespace {

using kernels::ColumnStep;

constexpr double kGrnEpsilon = 1e-6;

/// The CPU's kernel. Each pass computes GELU again, so only its input is saved. gelu_grn.cu gives the formulas.
struct CpuGeluGrn : torch::autograd::Function<CpuGeluGrn> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const Tensor& bias) {
    const Tensor norms = run_columns(ColumnStep::kGrnSquares, {x}).first_sum.sqrt();
    const Tensor mean = norms.mean(1, /*keepdim=*/true) + kGrnEpsilon;
    const Tensor relative_norms = norms / mean;
    const Tensor gain = 1 + weight * relative_norms;

    context->save_for_backward({x, weight, norms, mean, relative_norms, gain});
    return run_columns(ColumnStep::kGrnScale, {.a = x, .numbers = {gain, bias}}).out;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const Tensor& x = saved[0];
    const Tensor& weight = saved[1];
    const Tensor& norms = saved[2];
    const Tensor& mean = saved[3];
    const Tensor& relative_norms = saved[4];
    const Tensor& gain = saved[5];
    const Tensor dy = packed(gradients[0]);

    // Go back from the gains to the norms. `slope` times GELU(x) is the gradient that reaches GELU(x) through its norm.
    const auto [unused, dgain, dbias] = run_columns(ColumnStep::kGrnSums, {x, dy});
    const Tensor drelative = dgain * weight;
    const Tensor dnorms = (drelative - (drelative * relative_norms).mean(1, /*keepdim=*/true)) / mean;
    const Tensor slope = at::where(norms > 0, dnorms / norms, 0);

    const Tensor dx = run_columns(ColumnStep::kGrnGradient, {.a = x, .b = dy, .numbers = {gain, slope}}).out;

    return {dx, (dgain * relative_norms).sum(0), dbias.sum(0)};
  }
};

struct FusedGeluGrn : torch::autograd::Function<FusedGeluGrn> {
  /// `saved` holds x, the weight, the bias, the sums of squares and the mean norms.
  static kernels::Grn describe(const std::vector<Tensor>& saved) {
    return {.weight = saved[1].const_data_ptr<float>(),
            .bias = saved[2].const_data_ptr<float>(),
            .epsilon = kGrnEpsilon,
            .squares = saved[3].data_ptr<float>(),
            .mean_norms = saved[4].data_ptr<float>()};
  }

  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& input, const Tensor& weight,
                        const Tensor& bias) {
    const Tensor x = packed(input);
    const std::vector saved{x, weight, bias, new_floats(x, {x.size(0), 2, x.size(3)}), new_floats(x, x.size(0))};

    Tensor y = at::empty_like(x);
    kernels::gelu_grn_forward(column_shape(x, x.size(0)), {.a = x.data_ptr(), .b = nullptr, .out = y.data_ptr()},
                              describe(saved), stream_of(x));

    context->save_for_backward(saved);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    const auto saved = context->get_saved_variables();
    const auto [dx, dweight, dbias] =
        run_channel_layer_backward(kernels::gelu_grn_backward, describe(saved), saved[0], gradients[0]);
    return {dx, dweight, dbias};
  }
};

}  // namespace

Tensor gelu_grn(const Tensor& x, const Tensor& weight, const Tensor& bias, Backend backend) {
  if (backend == Backend::kKernel) return FusedGeluGrn::apply(x, weight, bias);
  if (backend == Backend::kLoop) return CpuGeluGrn::apply(x, weight, bias);

  const Tensor y = at::gelu(x);
  const Tensor norms =
      at::linalg_vector_norm(y, /*ord=*/2, at::IntArrayRef{1, 2}, /*keepdim=*/true, weight.scalar_type());
  const Tensor gain = 1 + weight * norms / (norms.mean(3, /*keepdim=*/true) + kGrnEpsilon);
  return y * gain.type_as(y) + bias.type_as(y);
}

}  // namespace lockstep
