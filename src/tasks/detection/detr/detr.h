// DETR (Carion et al., 2020), under the weight names of its authors' code.
#pragma once

#include "kernels/crop_geometry.h"
#include "tasks/detection/detr/transformer.h"

namespace lockstep::detection {

/// What the queries of some decoder layers say. The last layer is last.
struct Predictions {
  Tensor logits;  ///< [layers, N, queries, classes + 1]; the last class is "no object".
  Tensor places;  ///< [layers, N, queries, K], each in 0..1.
};

class Detr : public torch::nn::Module {
 public:
  /// `place_size` is K: how many numbers say where an object is.
  Detr(const TransformerConfig& config, std::shared_ptr<Backbone> backbone, int64_t classes, int64_t place_size);

  /// `sizes` is [N, 2]: the height and width of each image, the rest being padding. It may be undefined.
  [[nodiscard]] Predictions forward(const Tensor& images, const Tensor& sizes, bool every_layer) const;

  /// The part of `forward` that turns the backbone's features of a `canvas` into the transformer's input.
  [[nodiscard]] Transformer::Image embed(const Tensor& features, const Tensor& sizes, Canvas canvas) const;

  /// `weights` of a DETR or of a backbone alone, with Hugging Face's and timm's names changed to ours.
  [[nodiscard]] TensorMap translate(const TensorMap& weights) const;

  [[nodiscard]] const Backbone& backbone() const { return *backbone_; }
  [[nodiscard]] const Transformer& transformer() const { return *transformer_; }

 private:
  [[nodiscard]] Tensor learned_positions(int64_t height, int64_t width) const;

  const TransformerConfig& config_;
  std::shared_ptr<Backbone> backbone_;
  std::shared_ptr<Transformer> transformer_;
  Affine projection_, class_head_;
  std::vector<Affine> place_head_;
  Tensor queries_, row_table_, column_table_;
};

}  // namespace lockstep::detection
