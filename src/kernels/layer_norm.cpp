#include "kernels/layer_norm.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/bias_act.h"
#include "kernels/saved_value.h"
#include "kernels/weight_copies.h"

namespace lockstep {
namespace {

struct LayerNormPlan {
  double epsilon;
  Dropout dropout;
  std::vector<at::ScalarType> types;  ///< The types of the outputs: the first one, two or three members of `Tokens`.
};

kernels::LayerNormResults results_of(std::vector<Tensor> tensors) {
  tensors.resize(3);
  return {any_floats(tensors[0]), any_floats(tensors[1]), any_floats(tensors[2])};
}

struct FusedLayerNorm : torch::autograd::Function<FusedLayerNorm> {
  /// `saved` starts with x, other, the weight and the statistics.
  static kernels::LayerNormRows describe(const std::vector<Tensor>& saved, const LayerNormPlan& plan) {
    return {.rows = saved[3].size(0),
            .channels = static_cast<int>(saved[2].numel()),
            .x = any_floats(saved[0]),
            .other = any_floats(saved[1]),
            .dropout = plan.dropout.mask(),
            .weight = saved[2].const_data_ptr<float>(),
            .statistics = saved[3].data_ptr<float>()};
  }

  static torch::autograd::variable_list forward(torch::autograd::AutogradContext* context, const Tensor& x,
                                                const Tensor& weight, const Tensor& bias,
                                                const std::optional<Tensor>& other,
                                                const std::optional<Tensor>& given_positions,
                                                const LayerNormPlan& plan) {
    const Tensor positions = packed(given_positions.value_or(Tensor()));
    const std::vector saved{packed(x), packed(other.value_or(Tensor())), weight,
                            new_floats(x, {x.numel() / x.size(-1), 2}), positions};

    std::vector<Tensor> y(plan.types.size());
    std::ranges::transform(plan.types, y.begin(), [&](at::ScalarType type) { return x.new_empty(x.sizes(), type); });

    kernels::layer_norm_forward(describe(saved, plan),
                                {.bias = bias.const_data_ptr<float>(),
                                 .epsilon = static_cast<float>(plan.epsilon),
                                 .positions = any_floats(positions),
                                 .position_rows = positions.defined() ? positions.numel() / x.size(-1) : 1,
                                 .y = results_of(y)},
                                stream_of(x));

    context->save_for_backward(saved);
    context->set_materialize_grads(false);
    save_value(context, plan);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 torch::autograd::variable_list dy) {
    const auto saved = context->get_saved_variables();

    for (Tensor& gradient : dy) gradient = packed(gradient);
    const Tensor& x = saved[0];
    const Tensor& other = saved[1];
    const Tensor& weight = saved[2];
    const Tensor& positions = saved[4];
    const Tensor dx = at::empty_like(x);
    const Tensor dother = other.defined() ? at::empty_like(other) : Tensor();
    constexpr int64_t kRowsOfPart = 16, kMostParts = 528;
    const int64_t parts = std::clamp<int64_t>(saved[3].size(0) / kRowsOfPart, 1, kMostParts);
    const Tensor part_sums = new_floats(x, {parts, 2 * weight.numel()});
    kernels::layer_norm_backward(describe(saved, saved_value<LayerNormPlan>(context)),
                                 {.dy = results_of(dy),
                                  .dx = any_floats(dx),
                                  .dother = any_floats(dother),
                                  .parts = static_cast<int>(parts),
                                  .part_sums = part_sums.data_ptr<float>()},
                                 stream_of(dx));
    const Tensor sums = sum_of_rows(part_sums, at::kFloat).view({2, -1});

    // The positions were added only to the third output, and may have been broadcast over the samples.
    Tensor dpositions;
    const size_t positions_input = dother.defined() ? 4 : 3;  // Autograd does not count absent inputs.
    if (positions.defined() && dy[2].defined() && context->needs_input_grad(positions_input)) {
      dpositions =
          dy[2].view({-1, positions.numel()}).sum(0, /*keepdim=*/false, positions.scalar_type()).view_as(positions);
    }
    return {dx, sums[0], sums[1], dother, dpositions, {}};
  }
};

std::vector<Tensor> fused_layer_norm(const LayerNorm& norm, const Tensor& x, const TokenTerms& terms,
                                     const std::vector<at::ScalarType>& types) {
  return FusedLayerNorm::apply(x, norm.weight, norm.bias, if_defined(terms.branch), if_defined(terms.positions),
                               LayerNormPlan{.epsilon = norm.epsilon, .dropout = terms.dropout, .types = types});
}

bool runs_fused(Backend backend, const Tensor& x) {
  return backend == Backend::kKernel && kernels::LayerNormRows::can_hold(x.size(-1));
}

struct CpuLayerNorm : torch::autograd::Function<CpuLayerNorm> {
  /// `saved` holds x, other, the weight and the statistics.
  static cpu::LayerNormRows describe(const std::vector<Tensor>& saved) {
    return {.rows = saved[3].size(0),
            .channels = saved[2].numel(),
            .x = saved[0].const_data_ptr<float>(),
            .other = pointer_or_null<float>(saved[1]),
            .weight = saved[2].const_data_ptr<float>(),
            .statistics = saved[3].data_ptr<float>()};
  }

  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const Tensor& bias, const std::optional<Tensor>& other, double epsilon) {
    RECORD_FUNCTION("lockstep::layer_norm", {x});
    const std::vector saved{packed(x), packed(other.value_or(Tensor())), weight,
                            weight.new_empty({x.numel() / x.size(-1), 2})};

    Tensor y = x.new_empty(x.sizes());
    cpu::table().layer_norm_forward(describe(saved), bias.const_data_ptr<float>(), static_cast<float>(epsilon),
                                    y.data_ptr<float>());

    context->save_for_backward(saved);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    RECORD_FUNCTION("lockstep::layer_norm_backward", {gradients[0]});
    const auto saved = context->get_saved_variables();

    const Tensor dy = packed(gradients[0]);
    const Tensor dx = at::empty_like(dy);
    const Tensor sums = dy.new_empty({2, dy.size(-1)});
    cpu::table().layer_norm_backward(describe(saved), dy.const_data_ptr<float>(), dx.data_ptr<float>(),
                                     sums.data_ptr<float>());
    return {dx, sums[0], sums[1], saved[1].defined() ? dx : Tensor(), {}};
  }
};

}  // namespace

Tensor LayerNorm::apply(const Tensor& x, const Tensor& other, at::ScalarType type, Backend backend) const {
  if (runs_fused(backend, x)) {
    return fused_layer_norm(*this, x, {.branch = other}, {type})[0];
  }
  if (backend == Backend::kLoop) {
    return CpuLayerNorm::apply(x, weight, bias, if_defined(other.defined() ? other.type_as(x) : other), epsilon)
        .to(type);
  }

  // On a GPU, ATen takes an input only in the type of the weights.
  const Tensor sum = other.defined() ? x + other : x;
  return at::layer_norm(x.is_cpu() ? sum : sum.type_as(weight), x.size(-1), weight, bias, epsilon).to(type);
}

Tokens LayerNorm::tokens(const Tensor& x, const TokenTerms& terms, Backend backend) const {
  const bool fused_dropout = runs_fused(backend, x) && terms.dropout.key.defined();
  const Tensor branch = fused_dropout ? terms.branch : terms.dropout(terms.branch);
  if (!runs_fused(backend, x)) return Tokens::of(apply(x, branch, weight.scalar_type(), backend), terms.positions);

  // The residual stream has the weights' type, and the other outputs have the type of the products that take them.
  std::vector types(terms.positions.defined() ? 3 : 2, type_in_products(weight));
  types[0] = weight.scalar_type();
  auto y = fused_layer_norm(*this, x, {branch, fused_dropout ? terms.dropout : Dropout{}, terms.positions}, types);

  y.resize(3);
  return {.stream = y[0], .plain = y[1], .placed = y[2]};
}

}  // namespace lockstep
