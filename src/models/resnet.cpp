#include "models/resnet.h"

#include <optional>

#include "models/conv_norm.h"

namespace lockstep {
namespace {

class ResidualBlock {
 public:
  ResidualBlock(torch::nn::Module& owner, const std::vector<ConvNorm::Shape>& shapes, int64_t stride) {
    for (const auto& shape : shapes) {
      const size_t number = path_.size() + 1;
      path_.emplace_back(owner, fmt::format("conv{}", number), fmt::format("bn{}", number), shape);
    }
    const int64_t in = shapes.front().in, out = shapes.back().out;
    if (in != out || stride != 1)
      shortcut_.emplace(*add_container(owner, "downsample"), "0", "1", ConvNorm::Shape{in, out, 1, stride});
  }

  Tensor operator()(const Tensor& input) const {
    Tensor x = input;
    for (size_t i = 0; i + 1 < path_.size(); ++i) x = path_[i](x, Activation::kRelu);
    return path_.back()(x, Activation::kRelu, shortcut_ ? (*shortcut_)(input, Activation::kNone) : input);
  }

 private:
  std::vector<ConvNorm> path_;
  std::optional<ConvNorm> shortcut_;
};

class ResNet : public Backbone {
 public:
  ResNet(ResNetBlock block, std::array<int, 4> depths, int64_t width, bool small_stem)
      : small_stem_(small_stem), stem_(*this, "conv1", "bn1", {3, width, small_stem ? 3 : 7, small_stem ? 1 : 2}) {
    FeatureInfo info{width, small_stem ? 1 : 4};
    for (const int depth : depths) {
      const auto layer = add_container(*this, fmt::format("layer{}", stages.size() + 1));
      auto& blocks = layers_.emplace_back();
      for (int i = 0; i < depth; ++i) {
        const int64_t in = info.channels, stride = i == 0 && !stages.empty() ? 2 : 1;
        using Shapes = std::vector<ConvNorm::Shape>;
        const Shapes shapes = block == ResNetBlock::kBasic
                                  ? Shapes{{in, width, 3, stride}, {width, width, 3}}
                                  : Shapes{{in, width, 1}, {width, width, 3, stride}, {width, 4 * width, 1}};
        blocks.emplace_back(*add_container(*layer, std::to_string(i)), shapes, stride);
        info = {shapes.back().out, info.stride * stride};
      }
      stages.push_back(info);
      width *= 2;
    }
  }

  std::vector<Tensor> features(Tensor images) override {
    Tensor x = stem_(images, Activation::kRelu);
    if (!small_stem_) x = at::max_pool2d(x, 3, 2, 1);
    std::vector<Tensor> maps;
    for (const auto& blocks : layers_) {
      for (const ResidualBlock& block : blocks) x = block(x);
      maps.push_back(x);
    }
    return maps;
  }

 private:
  bool small_stem_;
  ConvNorm stem_;
  std::vector<std::vector<ResidualBlock>> layers_;
};

struct ResNetConfig : BackboneConfig {
  ResNetConfig(const Scope& scope, ResNetBlock block, std::array<int, 4> depths)
      : BackboneConfig(scope), block(block), depths(depths) {}

  int64_t width =
      option<int64_t>("width", 64, within(1, 1024), "Channels of the first stage; each later one doubles them.");
  Auto<std::string> stem = automatic<std::string>(
      "stem", one_of({"standard", "small"}),
      "7 x 7 with stride 2 and a max-pool, or 3 x 3 with neither; small for images of up to 64 pixels.");

  std::shared_ptr<Backbone> build(int64_t image_size) override {
    return std::make_shared<ResNet>(block, depths, width,
                                    stem.settle(image_size <= 64 ? "small" : "standard") == "small");
  }

  ResNetBlock block;
  std::array<int, 4> depths;
};

}  // namespace

Kind<BackboneConfig> resnet(std::string name, ResNetBlock block, std::array<int, 4> depths) {
  return {std::move(name), [=](const Scope& scope) { return std::make_unique<ResNetConfig>(scope, block, depths); }};
}

}  // namespace lockstep
