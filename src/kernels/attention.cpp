#include "kernels/attention.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/pointwise.h"
#include "kernels/product_path.h"
#include "kernels/saved_value.h"

namespace lockstep {
namespace {

/// The kernel needs each token's channels to be contiguous, but allows gaps between tokens.
Tensor dense_tokens(const Tensor& tokens) { return tokens.stride(2) == 1 ? tokens : tokens.contiguous(); }

cpu::Heads heads_of(const Tensor& tokens) { return {tokens.data_ptr<float>(), tokens.stride(0), tokens.stride(1)}; }

/// The arguments of an attention that are not tensors. The forward pass saves them for the backward pass.
struct AttentionPlan : AttentionOptions {
  cpu::HashedDropout hashed;
};

struct AttentionTensors {
  Tensor query, key, value;
  Tensor kept;     ///< The dropout mask, [N, heads, queries, keys]. Undefined without dropout.
  Tensor weights;  ///< The softmax, in the same shape. Undefined if no gradient is needed.

  [[nodiscard]] cpu::Attention describe(const AttentionPlan& options) const {
    return {.samples = query.size(0),
            .heads = options.heads,
            .queries = query.size(1),
            .keys = key.size(1),
            .head_width = query.size(2) / options.heads,
            .query = heads_of(query),
            .key = heads_of(key),
            .value = heads_of(value),
            .kept = pointer_or_null<float>(kept),
            .kept_scale = static_cast<float>(1 / (1 - options.dropout)),
            .weights = pointer_or_null<float>(weights),
            .causal = options.causal,
            .dropout = options.hashed};
  }
};

struct CpuAttention : torch::autograd::Function<CpuAttention> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& query, const Tensor& key,
                        const Tensor& value, const AttentionPlan& options, bool needs_gradient) {
    RECORD_FUNCTION("lockstep::attention", {query});

    const auto new_score_tensor = [&] {
      return query.new_empty({query.size(0), options.heads, query.size(1), key.size(1)});
    };
    const AttentionTensors in{.query = dense_tokens(query),
                              .key = dense_tokens(key),
                              .value = dense_tokens(value),
                              .kept = options.dropout > 0 && !options.hashes_dropout
                                          ? new_score_tensor().bernoulli_(1 - options.dropout)
                                          : Tensor(),
                              .weights = needs_gradient ? new_score_tensor() : Tensor()};

    const Tensor seen = packed(options.seen);
    cpu::Attention described = in.describe(options);
    described.seen = pointer_or_null<bool>(seen);
    Tensor y = query.new_empty(query.sizes());
    cpu::table().attention_forward(described, heads_of(y));

    context->save_for_backward({in.query, in.key, in.value, in.kept, in.weights});
    save_value(context, options);
    return y;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    RECORD_FUNCTION("lockstep::attention_backward", {gradients[0]});
    const auto saved = context->get_saved_variables();
    const AttentionTensors in{
        .query = saved[0], .key = saved[1], .value = saved[2], .kept = saved[3], .weights = saved[4]};

    const Tensor dy = dense_tokens(gradients[0]);
    const Tensor dquery = dy.new_empty(in.query.sizes());
    const Tensor dkey = dy.new_empty(in.key.sizes());
    const Tensor dvalue = dy.new_empty(in.value.sizes());
    cpu::table().attention_backward(in.describe(saved_value<AttentionPlan>(context)),
                                    {heads_of(dy), heads_of(dquery), heads_of(dkey), heads_of(dvalue)});
    return {dquery, dkey, dvalue, {}, {}};
  }
};

}  // namespace

Tensor plain_attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
  const auto by_head = [&](const Tensor& tokens) { return tokens.unflatten(2, {options.heads, -1}).transpose(1, 2); };
  return at::scaled_dot_product_attention(by_head(query), by_head(key), by_head(value), if_defined(options.seen),
                                          options.dropout, options.causal)
      .transpose(1, 2)
      .flatten(2);
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
  const ProductPath path = product_path(query);
  if (path == ProductPath::kLibTorch) return plain_attention(query, key, value, options);

  const bool needs_gradient =
      at::GradMode::is_enabled() && (query.requires_grad() || key.requires_grad() || value.requires_grad());
  const AttentionPlan plan{options, draw_hashed_dropout(options.hashes_dropout ? options.dropout : 0)};
  return product_result(
      CpuAttention::apply(operand(query, path), operand(key, path), operand(value, path), plan, needs_gradient), path);
}

}  // namespace lockstep
