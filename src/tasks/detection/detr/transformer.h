// DETR's encoder and decoder, on [N, tokens, width].
#pragma once

#include "tasks/detection/detr/options.h"

namespace lockstep::detection {

class Transformer : public torch::nn::Module {
 public:
  explicit Transformer(const TransformerConfig& config);

  struct Image {
    Tensor tokens, positions;
    Tensor seen;  ///< [N, 1, 1, tokens]: false on padding. Undefined if there is none.
  };

  [[nodiscard]] Tensor encode(const Image& image) const;

  /// Each layer's normalised output, as [layers, N, queries, width]. `queries` is [queries, width].
  [[nodiscard]] Tensor decode(const Image& memory, const Tensor& queries) const;

 private:
  struct Attention {
    Tensor weight, bias;  ///< Of the queries, keys and values, stacked.
    Affine out;
  };

  struct Block {
    std::vector<Attention> attentions;
    Affine up, down;
    std::vector<LayerNorm> norms;
  };

  /// What a sublayer adds to its input, and what the one after it does. Either may be undefined.
  struct Positions {
    Tensor own, next;
  };

  Block add_block(const std::string& path, const std::vector<const char*>& attentions);
  [[nodiscard]] Dropouts dropouts_for(const Tensor& x) const;
  [[nodiscard]] Tokens start(const Tensor& x, const Tensor& positions) const;
  [[nodiscard]] Tokens residual(const LayerNorm& norm, const Tokens& x, const Positions& positions, Dropouts& dropouts,
                                const std::function<Tensor(const Tokens&)>& sublayer) const;
  [[nodiscard]] Tokens feed_forward(const Block& block, const Tokens& x, const Tensor& next_positions,
                                    Dropouts& dropouts) const;
  [[nodiscard]] Tensor attend(const Attention& layer, const Tensor& query, const Tensor& key, const Tensor& value,
                              const Tensor& seen) const;

  const TransformerConfig& config_;
  std::vector<Block> encoder_, decoder_;
  LayerNorm encoder_norm_, decoder_norm_;
};

}  // namespace lockstep::detection
