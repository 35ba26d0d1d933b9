#include "tasks/nuclei/hover_next.h"

#include <cmath>

#include "kernels/convolution.h"

namespace lockstep::nuclei {
namespace {

constexpr std::string_view kEncoder = "encoder.model.";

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

HoverNextConfig::HoverNextConfig(const Scope& scope) : Section(scope) {
  if (decoder_widths.size() != 5) scope["decoder_widths"].complain("give five numbers");
}

HoverNext::HoverNext(HoverNextConfig& config, int64_t classes)
    : encoder_(
          add_container(*this, "encoder")
              ->register_module("model", config.backbone->build({.as_encoder = true, .last_drop = config.drop_path}))) {
  const std::vector<FeatureInfo> maps(encoder_->stages().rbegin(), encoder_->stages().rend());
  for (size_t i = 0; i < maps.size(); ++i) {
    if (maps[i].stride != kStride >> i) {
      config.scope()["backbone"].refuse(
          "the decoders need maps whose strides double up to 32, and so of a ResNet the standard stem and no dilation");
    }
  }

  for (size_t d = 0; d < decoders_.size(); ++d) {
    int64_t in = maps[0].channels;
    for (size_t i = 0; const int64_t width : config.decoder_widths) {
      const std::string path = fmt::format("decoders.{}.blocks.{}.conv", d, i);
      ++i;
      if (i < maps.size()) in += maps[i].channels;  // The skip connection.
      decoders_.at(d).push_back({add_conv(*this, path + "1.0", {width, in, 3, 3}, 9 * in),
                                 add_conv(*this, path + "2.0", {width, width, 3, 3}, 9 * width)});
      in = width;
    }
  }

  const int64_t in = config.decoder_widths.back();
  for (const int64_t out : {kInstanceChannels, 1 + classes})
    heads_.push_back(add_conv(*this, fmt::format("heads.{}.0", heads_.size()), {out, in, 1, 1}, in + out));
}

Tensor HoverNext::forward(const Tensor& images) const {
  std::vector<Tensor> maps = encoder_->features(images);
  std::ranges::reverse(maps);
  maps.resize(1 + decoders_[0].size());

  std::vector<Tensor> outputs;
  for (const auto& blocks : decoders_) {
    Tensor x = maps[0];
    for (size_t i = 0; i < blocks.size(); ++i) x = decode(blocks[i], x, maps[i + 1]);
    outputs.push_back(heads_[outputs.size()](x.permute({0, 2, 3, 1})));
  }
  return at::cat(outputs, 3).permute({0, 3, 1, 2}).type_as(images);
}

TensorMap HoverNext::translate(const TensorMap& weights) const {
  TensorMap renamed;
  TensorMap of_encoder;
  for (const auto& [name, tensor] : weights) {
    if (name.starts_with(kEncoder)) {
      of_encoder[name.substr(kEncoder.size())] = tensor;
    } else {
      renamed[name] = tensor;
    }
  }

  if (of_encoder.empty()) std::swap(of_encoder, renamed);  // They are the weights of an encoder alone.
  for (const auto& [name, tensor] : encoder_->translate(of_encoder)) renamed[std::string(kEncoder) + name] = tensor;
  return renamed;
}

}  // namespace lockstep::nuclei
