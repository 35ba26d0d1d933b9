// The options of DETR's network, which stand in the section `model`.
#pragma once

#include "models/backbone.h"

namespace lockstep::detection {

struct TransformerConfig : Section {
  explicit TransformerConfig(const Scope& scope);

  int64_t width = option<int64_t>("width", 256, within(2, 8192), "Channels of each token and query.");
  int64_t heads = option<int64_t>("heads", 8, within(1, 256), "Attention heads; they divide the width.");
  int64_t encoder_layers = option<int64_t>("encoder_layers", 6, within(0, 64), "Layers that mix the image's tokens.");
  int64_t decoder_layers =
      option<int64_t>("decoder_layers", 6, within(1, 64), "Layers that turn queries into objects.");
  int64_t ffn_width =
      option<int64_t>("ffn_width", 2048, within(1, 65536), "Hidden channels of the feed-forward parts.");
  int64_t queries = option<int64_t>("queries", 100, within(1, 4096), "The most objects that one image can have.");
  double dropout = option("dropout", 0.1, share(), "Share dropped in training, in attention and after each sublayer.");
  bool pre_norm = option("pre_norm", false, {}, "Normalise before each sublayer, not after it.");
  std::string positions =
      option<std::string>("positions", "sine", one_of({"sine", "learned"}), "The position embedding.");
  int64_t position_cells = option<int64_t>("position_cells", 50, within(1, 4096),
                                           "The longest side of a feature map that learned positions can cover.");
};

struct DetrConfig : Section {
  using Section::Section;

  /// The published DETR, if this is one. Otherwise the backbone's default weights.
  [[nodiscard]] std::string default_weights() const;

  /// Refuses where a pretrained DETR's config differs in what no tensor's shape shows.
  void compare_with(const Json& source) const;

  std::unique_ptr<BackboneConfig> backbone = read_backbone(scope()["backbone"], "resnet50", "The image network.");
  Auto<bool> frozen_norms =
      automatic<bool>("frozen_norms", {}, "Keep the backbone's batch norms constant; true with pretrained weights.");
  Auto<int64_t> frozen_stages =
      automatic<int64_t>("frozen_stages", within(0, 4),
                         "How many of the backbone's first stages are not trained; 1 with pretrained weights, else 0.");
  TransformerConfig transformer{scope()};
};

}  // namespace lockstep::detection
