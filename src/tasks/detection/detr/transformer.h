// DETR's transformer encoder and decoder (Carion et al., 2020). Its tensors are [N, tokens, width], and its weights
// have the names that they have in the authors' checkpoints.
#pragma once

#include "tasks/detection/detr/options.h"

namespace lockstep::detection {

class Transformer : public torch::nn::Module {
 public:
  explicit Transformer(const TransformerConfig& config);

  /// A batch of feature maps, with one token per cell.
  struct Image {
    Tensor tokens;
    Tensor positions;  ///< The position embeddings, which are added to the queries and keys of each attention.
    Tensor seen;       ///< The attention mask [N, 1, 1, tokens], which is false on padding. Undefined if there is none.
  };

  /// The encoder's output, which is the decoder's memory.
  [[nodiscard]] Tensor encode(const Image& image) const;

  /// Each layer's normalised output, as [layers, N, queries, width]. `queries` is [queries, width].
  [[nodiscard]] Tensor decode(const Image& memory, const Tensor& queries) const;

 private:
  struct Attention {
    Tensor weight, bias;  ///< The projections of the queries, keys and values, stacked.
    Affine out;
  };

  /// One layer of the encoder or of the decoder.
  struct Block {
    std::vector<Attention> attentions;  ///< Self-attention, and in the decoder also cross-attention.
    Affine up, down;                    ///< The two linear layers of the feed-forward network.
    std::vector<LayerNorm> norms;       ///< One per attention, and a last one for the feed-forward network.
  };

  /// The position embeddings that a sublayer adds to its input, and those that the next sublayer adds. A layer norm
  /// adds them in the same pass, so a post-norm sublayer does it for the next. Either may be undefined.
  struct Positions {
    Tensor own, next;
  };

  Block add_block(const std::string& path, const std::vector<const char*>& attention_names);
  [[nodiscard]] Dropouts dropouts_for(const Tensor& x) const;

  /// The input of the first layer.
  [[nodiscard]] Tokens initial_tokens(const Tensor& x, const Tensor& positions) const;

  /// Computes norm(x + dropout(sublayer(x))), or with `pre_norm` x + dropout(sublayer(norm(x))).
  [[nodiscard]] Tokens residual(const LayerNorm& norm, const Tokens& x, const Positions& positions, Dropouts& dropouts,
                                const std::function<Tensor(const Tokens&)>& sublayer) const;

  [[nodiscard]] Tokens feed_forward(const Block& block, const Tokens& x, const Tensor& next_positions,
                                    Dropouts& dropouts) const;

  /// Multi-head attention with its input and output projections, as in torch.nn.MultiheadAttention.
  [[nodiscard]] Tensor attend(const Attention& layer, const Tensor& query, const Tensor& key, const Tensor& value,
                              const Tensor& seen) const;

  const TransformerConfig& config_;
  std::vector<Block> encoder_, decoder_;
  LayerNorm encoder_norm_, decoder_norm_;
};

}  // namespace lockstep::detection
