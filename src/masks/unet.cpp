#include "masks/unet.h"

#include <cmath>

#include "kernels/convolution.h"

namespace lockstep::masks {
namespace {

/// Uniform weights of variance 2 / `fan`, and no bias yet.
Affine add_conv(torch::nn::Module& owner, const std::string& path, at::IntArrayRef shape, int64_t fan) {
  Affine conv(owner, path, shape);
  const double bound = std::sqrt(6.0 / static_cast<double>(fan));
  conv.weight.detach().uniform_(-bound, bound);
  conv.bias.detach().zero_();
  return conv;
}

/// Two convolutions with ReLU, on the channels of `x` at twice its size and then those of `skip`, if it is defined.
Tensor decode(const std::array<Affine, 2>& block, const Tensor& x, const Tensor& skip) {
  const auto& [first, second] = block;
  const auto weights =
      skip.defined() ? first.weight.split_with_sizes({x.size(1), skip.size(1)}, 1) : std::vector{first.weight};
  const Tensor from_skip = skip.defined() ? convolve(skip, weights[1], {.padding = 1}) : skip;
  const Tensor joined = convolve(x, weights[0], {.padding = 1, .upsampled = true},
                                 {.bias = first.bias, .added = from_skip, .relu = true});
  return convolve(joined, for_autocast(second.weight), {.padding = 1}, {.bias = second.bias, .relu = true});
}

}  // namespace

UNetConfig::UNetConfig(const Scope& scope, const std::string& default_backbone, double default_drop_path)
    : Section(scope),
      backbone(read_backbone(scope["backbone"], default_backbone, "The image network.")),
      drop_path(option("drop_path", default_drop_path, share(),
                       "The chance that ConvNeXt or EfficientNet drops its last block in training.")) {
  if (decoder_widths.size() != 5) scope["decoder_widths"].complain("give five numbers");
}

UNet::UNet(UNetConfig& config, int64_t channels, const std::vector<int64_t>& outputs) {
  const BackbonePlan plan{.as_encoder = true, .last_drop = config.drop_path, .channels = channels};
  encoder_ = add_container(*this, "encoder")->register_module("model", config.backbone->build(plan));

  const std::vector<FeatureInfo>& maps = encoder_->stages();
  const int64_t deepest = maps.empty() ? 0 : maps.back().stride;
  if (deepest < 2 || kSideMultiple % deepest != 0) {
    config.scope()["backbone"].refuse(
        "a U-Net needs feature maps, of which the last has a stride of 2, 4, 8, 16 or 32");
  }

  // Each block doubles the map. An encoder that stops short of a stride of 32 does without the first blocks.
  for (int64_t stride = deepest / 2; stride >= 1; stride /= 2) {
    std::optional<size_t>& skip = skips_.emplace_back();
    for (size_t i = 0; i < maps.size(); ++i) {
      if (maps[i].stride == stride) skip = i;
    }
  }
  const std::span widths = std::span(config.decoder_widths).last(skips_.size());

  decoders_.resize(outputs.size());
  for (size_t d = 0; d < decoders_.size(); ++d) {
    int64_t in = maps.back().channels;
    for (size_t i = 0; i < widths.size(); ++i) {
      const std::string path = fmt::format("decoders.{}.blocks.{}.conv", d, i);
      const int64_t width = widths[i];
      if (const auto skip = skips_[i]) in += maps[*skip].channels;
      decoders_[d].push_back({add_conv(*this, path + "1.0", {width, in, 3, 3}, 9 * in),
                              add_conv(*this, path + "2.0", {width, width, 3, 3}, 9 * width)});
      in = width;
    }
  }

  const int64_t in = widths.back();
  for (const int64_t out : outputs)
    heads_.push_back(add_conv(*this, fmt::format("heads.{}.0", heads_.size()), {out, in, 1, 1}, in + out));
}

Tensor UNet::forward(const Tensor& images) const {
  const std::vector<Tensor> maps = encoder_->features(images);

  std::vector<Tensor> outputs;
  for (const auto& blocks : decoders_) {
    Tensor x = maps.back();
    for (size_t i = 0; i < blocks.size(); ++i) {
      const std::optional<size_t> skip = skips_[i];
      x = decode(blocks[i], x, skip ? maps[*skip] : Tensor());
    }
    outputs.push_back(heads_[outputs.size()](x.permute({0, 2, 3, 1})));
  }
  return (outputs.size() == 1 ? outputs[0] : at::cat(outputs, 3)).permute({0, 3, 1, 2}).type_as(images);
}

TensorMap UNet::translate(const TensorMap& weights) const {
  TensorMap renamed;
  TensorMap of_encoder;
  for (const auto& [name, tensor] : weights) {
    if (name.starts_with(kEncoderPrefix)) {
      of_encoder[name.substr(kEncoderPrefix.size())] = tensor;
    } else {
      renamed[name] = tensor;
    }
  }

  if (of_encoder.empty()) std::swap(of_encoder, renamed);  // They are the weights of an encoder alone.
  for (const auto& [name, tensor] : encoder_->translate(of_encoder))
    renamed[std::string(kEncoderPrefix) + name] = tensor;
  return renamed;
}

Model make_unet_model(UNetConfig& config, const TilesConfig& data, const std::vector<int64_t>& outputs) {
  const auto network = std::make_shared<UNet>(config, data.intensity.input_channels(), outputs);

  // Views and slides come as floats, whatever the type of the weights.
  const auto forward = [network, &data, a_weight = network->parameters().back()](const TensorMap& batch) {
    const Tensor images = batch.at("images").to(a_weight.scalar_type());
    return TensorMap{{"output", network->forward(data.normalise(images))}};
  };
  const auto role_of = [](const std::string& name) {
    return ParameterRole{.starts_frozen = name.starts_with("encoder."),
                         .is_clipped_output_weight = name.starts_with("heads.") && name.ends_with(".weight")};
  };
  const auto check_micro_batch = [network, &data](int64_t samples) {
    network->encoder().check_micro_batch(samples, *data.tile_size);
  };

  // Rows of the last layer follow their classes when the weights are those of another run.
  const auto translate = [network, &data, outputs](const TensorMap& weights) {
    return Translation{.tensors = network->translate(weights),
                       .head = fmt::format("heads.{}.0", outputs.size() - 1),
                       .classes = *data.classes,
                       .first_class_row = outputs.back() - std::ssize(*data.classes)};
  };

  return {.module = network,
          .forward = forward,
          .role_of = role_of,
          .unfreeze_after = config.frozen_for,
          .translate = translate,
          .can_share_norms = network->encoder().can_share_norms(),
          .takes_channels_last = network->encoder().takes_channels_last(),
          .check_micro_batch = check_micro_batch};
}

}  // namespace lockstep::masks
