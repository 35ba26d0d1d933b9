#include "tasks/detection/detr/transformer.h"

#include <cmath>

#include "kernels/attention.h"
#include "kernels/dropout.h"

namespace lockstep::detection {
namespace {

constexpr double kLayerNormEpsilon = 1e-5;

}  // namespace

Transformer::Transformer(const TransformerConfig& config) : config_(config) {
  for (int64_t i = 0; i < config.encoder_layers; ++i) {
    encoder_.push_back(add_block(fmt::format("encoder.layers.{}.", i), {"self_attn"}));
  }
  if (config.pre_norm) encoder_norm_ = layer_norm(*this, "encoder.norm", config.width, kLayerNormEpsilon);

  for (int64_t i = 0; i < config.decoder_layers; ++i) {
    decoder_.push_back(add_block(fmt::format("decoder.layers.{}.", i), {"self_attn", "multihead_attn"}));
  }
  decoder_norm_ = layer_norm(*this, "decoder.norm", config.width, kLayerNormEpsilon);

  // Every matrix gets Xavier's uniform initialisation.
  for (const Tensor& matrix : parameters()) {
    if (matrix.dim() < 2) continue;
    const double bound = std::sqrt(6.0 / static_cast<double>(matrix.size(0) + matrix.size(1)));
    matrix.detach().uniform_(-bound, bound);
  }
}

Transformer::Block Transformer::add_block(const std::string& path, const std::vector<const char*>& attention_names) {
  const int64_t width = config_.width;
  std::vector<Attention> attentions;
  for (const char* name : attention_names) {
    const auto module = add_container(*this, path + name);
    attentions.push_back({.weight = module->register_parameter("in_proj_weight", at::empty({3 * width, width})),
                          .bias = module->register_parameter("in_proj_bias", at::zeros(3 * width)),
                          .out = Affine(*module, "out_proj", {width, width})});
    attentions.back().out.bias.detach().zero_();
  }

  Block block{.attentions = attentions,
              .up = Affine(*this, path + "linear1", {config_.ffn_width, width}),
              .down = Affine(*this, path + "linear2", {width, config_.ffn_width})};
  for (size_t i = 0; i <= attentions.size(); ++i) {
    block.norms.push_back(layer_norm(*this, fmt::format("{}norm{}", path, i + 1), width, kLayerNormEpsilon));
  }
  return block;
}

Dropouts Transformer::dropouts_for(const Tensor& x) const {
  return {is_training() ? config_.dropout : 0, Kernel::kLayerNorm, x};
}

Tokens Transformer::initial_tokens(const Tensor& x, const Tensor& positions) const {
  return config_.pre_norm ? Tokens{x} : Tokens::of(x, positions);
}

Tokens Transformer::residual(const LayerNorm& norm, const Tokens& x, const Positions& positions, Dropouts& dropouts,
                             const std::function<Tensor(const Tokens&)>& sublayer) const {
  const Backend backend = backend_for(Kernel::kLayerNorm, x.stream);
  if (!config_.pre_norm) {
    const Tensor branch = sublayer(x);
    return norm.tokens(x.stream, {branch, dropouts.next(), positions.next}, backend);
  }

  const Tensor branch = sublayer(norm.tokens(x.stream, {.positions = positions.own}, backend));
  return {x.stream + (is_training() ? dropout_rows(branch, config_.dropout) : branch)};
}

Tokens Transformer::feed_forward(const Block& block, const Tokens& x, const Tensor& next_positions,
                                 Dropouts& dropouts) const {
  return residual(block.norms.back(), x, {.next = next_positions}, dropouts, [&](const Tokens& y) {
    return block.down(block.up(y.plain, {.relu = true, .dropout = dropouts.next()}));
  });
}

Tensor Transformer::attend(const Attention& layer, const Tensor& query, const Tensor& key, const Tensor& value,
                           const Tensor& seen) const {
  // Where the queries and keys come from the same tensor, one matrix product projects both.
  const int64_t width = config_.width;
  const bool shares_input = query.is_same(key);
  const auto rows = shares_input ? std::vector{2 * width, width} : std::vector{width, width, width};
  const std::vector<Tensor> weights = for_autocast(layer.weight).split_with_sizes(rows);
  const std::vector<Tensor> biases = for_autocast(layer.bias).split_with_sizes(rows);

  Tensor q = linear_layer(query, weights[0], biases[0]);
  Tensor k;
  if (shares_input) {
    const std::vector<Tensor> halves = q.chunk(2, /*dim=*/2);
    q = halves[0];
    k = halves[1];
  } else {
    k = linear_layer(key, weights[1], biases[1]);
  }
  const Tensor v = linear_layer(value, weights.back(), biases.back());

  const double dropout = is_training() ? config_.dropout : 0;
  return layer.out(attention(q, k, v, {.heads = config_.heads, .seen = seen, .dropout = dropout}));
}

Tensor Transformer::encode(const Image& image) const {
  Dropouts dropouts = dropouts_for(image.tokens);
  Tokens x = initial_tokens(image.tokens, image.positions);
  for (const Block& block : encoder_) {
    const auto self_attention = [&](const Tokens& y) {
      return attend(block.attentions[0], y.placed, y.placed, y.plain, image.seen);
    };
    const bool is_last = &block == &encoder_.back();

    x = residual(block.norms[0], x, {.own = image.positions}, dropouts, self_attention);
    x = feed_forward(block, x, is_last ? Tensor() : image.positions, dropouts);
  }
  return config_.pre_norm ? encoder_norm_(x.stream) : x.stream;
}

Tensor Transformer::decode(const Image& memory, const Tensor& queries) const {
  const Tensor keys = cast_once(memory.tokens + memory.positions);
  const Tensor values = cast_once(memory.tokens);

  // The decoder starts from zeros. The object queries serve as its position embeddings.
  Dropouts dropouts = dropouts_for(queries);
  Tokens x = initial_tokens(queries.new_zeros({keys.size(0), queries.size(0), queries.size(1)}), queries);

  std::vector<Tensor> states;
  for (const Block& block : decoder_) {
    const auto self_attention = [&](const Tokens& y) {
      return attend(block.attentions[0], y.placed, y.placed, y.plain, /*seen=*/{});
    };
    const auto cross_attention = [&](const Tokens& y) {
      return attend(block.attentions[1], y.placed, keys, values, memory.seen);
    };
    const bool is_last = &block == &decoder_.back();

    x = residual(block.norms[0], x, {.own = queries, .next = queries}, dropouts, self_attention);
    x = residual(block.norms[1], x, {.own = queries}, dropouts, cross_attention);
    x = feed_forward(block, x, is_last ? Tensor() : queries, dropouts);
    states.push_back(x.stream);
  }
  return decoder_norm_(at::stack(states));
}

}  // namespace lockstep::detection
