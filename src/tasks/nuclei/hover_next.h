// HoVer-NeXt (Baumann et al., 2024), under the weight names of its authors' code: one encoder and two U-Net decoders.
#pragma once

#include "models/backbone.h"

namespace lockstep::nuclei {

struct HoverNextConfig : Section {
  explicit HoverNextConfig(const Scope& scope);

  std::string name = required<std::string>("name", one_of({"hover_next"}), "The segmenter.");
  std::unique_ptr<BackboneConfig> backbone =
      read_backbone(scope()["backbone"], "convnextv2_tiny", "The image network.");
  std::vector<int64_t> decoder_widths = option("decoder_widths", std::vector<int64_t>{256, 128, 64, 32, 16},
                                               within(1, 4096), "Channels of the five blocks of each decoder.");
  double drop_path =
      option("drop_path", 0.25, share(), "The chance that ConvNeXt or EfficientNet drops its last block in training.");
  Span frozen_for =
      option("frozen_for", Span::steps(0), length(), "How long the encoder is left as it is at the start.");
};

/// The output's channels: two of the vector to the nucleus's centre, three of background, interior and border, and
/// then the classes, after background.
inline constexpr int64_t kVectorChannels = 2, kInstanceChannels = 5;

class HoverNext : public torch::nn::Module {
 public:
  static constexpr int64_t kStride = 32;

  HoverNext(HoverNextConfig& config, int64_t classes);

  /// [N, 3, H, W] to [N, 5 + 1 + classes, H, W], in the type of `images`. The sides are multiples of `kStride`.
  [[nodiscard]] Tensor forward(const Tensor& images) const;

  /// `weights` of a HoVer-NeXt, or of an encoder alone.
  [[nodiscard]] TensorMap translate(const TensorMap& weights) const;

  [[nodiscard]] const Backbone& encoder() const { return *encoder_; }

 private:
  std::shared_ptr<Backbone> encoder_;
  std::array<std::vector<std::array<Affine, 2>>, 2> decoders_;
  std::vector<Affine> heads_;
};

}  // namespace lockstep::nuclei
