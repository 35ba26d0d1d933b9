// A U-Net: any backbone as its encoder, and one or more decoders. Its weights have the names that HoVer-NeXt's own code
// gives them (Baumann et al., 2024).
#pragma once

#include "masks/config.h"
#include "models/backbone.h"
#include "task/model.h"

namespace lockstep::masks {

/// What the names of the encoder's tensors begin with.
inline constexpr std::string_view kEncoderPrefix = "encoder.model.";

struct UNetConfig : Section {
  UNetConfig(const Scope& scope, const std::string& default_backbone, double default_drop_path);

  std::unique_ptr<BackboneConfig> backbone;
  std::vector<int64_t> decoder_widths = option("decoder_widths", std::vector<int64_t>{256, 128, 64, 32, 16},
                                               within(1, 4096), "Channels of the five blocks of each decoder.");
  double drop_path;
  Span frozen_for =
      option("frozen_for", Span::steps(0), length(), "How long the encoder is left as it is at the start.");
};

class UNet : public torch::nn::Module {
 public:
  /// There is a decoder for each of `outputs`, which gives that many channels.
  UNet(UNetConfig& config, int64_t channels, const std::vector<int64_t>& outputs);

  /// [N, channels, H, W] to the channels of all decoders, in the type of `images`. The sides are multiples of
  /// `kSideMultiple`.
  [[nodiscard]] Tensor forward(const Tensor& images) const;

  /// `weights` of such a network, or of an encoder alone.
  [[nodiscard]] TensorMap translate(const TensorMap& weights) const;

  [[nodiscard]] const Backbone& encoder() const { return *encoder_; }

 private:
  std::shared_ptr<Backbone> encoder_;
  std::vector<std::optional<size_t>> skips_;  // For each block, the encoder's map of its stride, if there is one.
  std::vector<std::vector<std::array<Affine, 2>>> decoders_;
  std::vector<Affine> heads_;
};

/// A U-Net as a task's model. It takes "images" [N, C, H, W] with black at 0 and white at 1. The last of
/// the `outputs` ends in a channel for each of `data.classes`.
Model make_unet_model(UNetConfig& config, const TilesConfig& data, const std::vector<int64_t>& outputs);

}  // namespace lockstep::masks
