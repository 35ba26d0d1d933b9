#include "models/resnet.h"

#include <optional>

#include "kernels/max_pool.h"

namespace lockstep {
namespace {

struct ResNetLayout {
  ResNetBlock block;
  std::array<int, 4> depths;
  int64_t width = 0;
  bool small_stem = false;
  std::array<bool, 4> dilated{};
};

class ResNet : public Backbone {
 public:
  ResNet(const BackbonePlan& plan, const ResNetLayout& layout) : Backbone(plan) {
    const bool small = layout.small_stem;
    const ConvNorm stem = conv("conv1", "bn1", "embedder.embedder", {3, layout.width, small ? 3 : 7, small ? 1 : 2});
    add([stem](const Tensor& x) { return stem(x, Activation::kRelu); });
    if (!small) {
      end_stem({layout.width, 2});
      add(halving_max_pool);
    }
    FeatureInfo info{layout.width, small ? 1 : 4};
    for (int64_t stage = 0, width = layout.width, dilation = 1; stage < 4; ++stage, width *= 2) {
      for (int i = 0; i < layout.depths.at(stage); ++i) {
        // As in timm, a dilated stage's first 3 x 3 convolution keeps the dilation of the stage before.
        const int64_t in = info.channels, first_dilation = dilation;
        int64_t stride = i == 0 && stage > 0 ? 2 : 1;
        if (layout.dilated.at(stage)) dilation *= std::exchange(stride, 1);
        const Shapes shapes =
            layout.block == ResNetBlock::kBasic
                ? Shapes{{in, width, 3, stride, first_dilation}, {width, width, 3, 1, dilation}}
                : Shapes{{in, width, 1}, {width, width, 3, stride, first_dilation}, {width, 4 * width, 1}};
        add_block(fmt::format("layer{}.{}.", stage + 1, i), fmt::format("encoder.stages.{}.layers.{}.", stage, i),
                  shapes, stride);
        info = {shapes.back().out, info.stride * stride};
      }
      end_stage(info);
    }
  }

  Head add_head(int64_t classes, double dropout) override {
    alias("fc", "classifier.1");
    const Affine fc(*this, "fc", {classes, stages().back().channels});
    return {[=, this](const Tensor& x) { return fc(at::dropout(global_mean(x), dropout, is_training())); }, "fc"};
  }

 private:
  using Shapes = std::vector<ConvNorm::Shape>;

  /// `theirs` is the pair's name in Hugging Face's ResNet.
  ConvNorm conv(const std::string& name, const std::string& norm, const std::string& theirs, ConvNorm::Shape shape) {
    alias(name, theirs + ".convolution");
    alias(norm, theirs + ".normalization");
    return {*this, name, norm, shape, {norms_are_frozen()}};
  }

  void add_block(const std::string& ours, const std::string& theirs, const Shapes& shapes, int64_t stride) {
    std::vector<ConvNorm> path;
    for (const auto& shape : shapes) {
      const size_t i = path.size();
      path.push_back(conv(fmt::format("{}conv{}", ours, i + 1), fmt::format("{}bn{}", ours, i + 1),
                          fmt::format("{}layer.{}", theirs, i), shape));
    }
    std::optional<ConvNorm> shortcut;
    if (const int64_t in = shapes.front().in, out = shapes.back().out; in != out || stride != 1)
      shortcut = conv(ours + "downsample.0", ours + "downsample.1", theirs + "shortcut", {in, out, 1, stride});
    add([path, shortcut](const Tensor& input) {
      Tensor x = input;
      for (size_t i = 0; i + 1 < path.size(); ++i) x = path[i](x, Activation::kRelu);
      return path.back()(x, Activation::kRelu, shortcut ? (*shortcut)(input, Activation::kNone) : input);
    });
  }
};

struct ResNetConfig : BackboneConfig {
  ResNetConfig(const Scope& scope, const std::string& usual_weights, const ResNetLayout& depths)
      : BackboneConfig(scope, usual_weights), layout(depths) {
    if (dilation.size() == 1 || dilation.size() == 3) {
      std::ranges::copy_backward(dilation, layout.dilated.end());
    } else {
      scope["dilation"].complain("give three flags, for stages 2 to 4, or one for stage 4");
    }
  }

  int64_t width =
      option<int64_t>("width", 64, within(1, 1024), "Channels of the first stage; each later one doubles them.");
  Auto<std::string> stem = automatic<std::string>(
      "stem", one_of({"standard", "small"}),
      "7 x 7 with stride 2 and a max-pool, or 3 x 3 with neither; that of the pretrained weights, or else small for "
      "classifying images of up to 64 pixels.");
  std::vector<bool> dilation = option(
      "dilation", std::vector<bool>{false, false, false}, {},
      "Whether stages 2, 3 and 4 dilate in place of striding, for a finer feature map. One flag is for stage 4.");

  void adopt(const TensorMap& weights) override {
    const bool small = std::ranges::any_of(weights, [](const auto& entry) {
      return (entry.first == "conv1.weight" || entry.first.ends_with("body.conv1.weight")) &&
             entry.second.sizes().slice(entry.second.dim() > 0 ? 1 : 0) == at::IntArrayRef{3, 3, 3};
    });
    stem.settle(small ? "small" : "standard");
  }

  std::shared_ptr<Backbone> build(const BackbonePlan& plan) override {
    layout.width = width;
    layout.small_stem = stem.settle(plan.small_images ? "small" : "standard") == "small";
    return std::make_shared<ResNet>(plan, layout);
  }

  ResNetLayout layout;
};

}  // namespace

Kind<BackboneConfig> resnet(std::string name, const std::string& usual_weights, ResNetBlock block,
                            std::array<int, 4> depths) {
  return {std::move(name), [=](const Scope& scope) {
            return std::make_unique<ResNetConfig>(scope, usual_weights, ResNetLayout{block, depths});
          }};
}

}  // namespace lockstep
