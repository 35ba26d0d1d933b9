#include "models/resnet.h"

#include <optional>

#include "kernels/max_pool.h"

namespace lockstep {
namespace {

struct ResNetLayout {
  ResNetBlock block;
  std::array<int, 4> depths;
  int64_t width = 0;              ///< The channels of the stem. Each stage after the first doubles them.
  bool small_stem = false;        ///< Whether the stem is a 3 x 3 convolution that keeps the resolution, as for CIFAR.
  std::array<bool, 4> dilated{};  ///< Which stages dilate their convolutions in place of striding.
};

class ResNet : public Backbone {
 public:
  ResNet(const BackbonePlan& plan, const ResNetLayout& layout) : Backbone(plan) {
    FeatureInfo info = add_stem(layout);

    int64_t dilation = 1;
    for (int stage = 0; stage < 4; ++stage) {
      const int64_t width = layout.width << stage;
      for (int i = 0; i < layout.depths.at(stage); ++i) {
        // As in timm, a dilated stage's first 3 x 3 convolution keeps the dilation of the stage before.
        const int64_t first_dilation = dilation;
        int64_t stride = i == 0 && stage > 0 ? 2 : 1;
        if (layout.dilated.at(stage)) {
          dilation *= stride;
          stride = 1;
        }

        const Shapes shapes = layout.block == ResNetBlock::kBasic
                                  ? basic_block(info.channels, width, stride, first_dilation, dilation)
                                  : bottleneck_block(info.channels, width, stride, first_dilation);
        const std::string ours = fmt::format("layer{}.{}.", stage + 1, i);
        const std::string theirs = fmt::format("encoder.stages.{}.layers.{}.", stage, i);
        add_block(ours, theirs, shapes, stride);
        info = {.channels = shapes.back().out, .stride = info.stride * stride};
      }
      end_stage(info);
    }
  }

  Head add_head(int64_t classes, double dropout) override {
    alias("fc", "classifier.1");
    const Affine fc(*this, "fc", {classes, stages().back().channels});

    const Layer logits = [=, this](const Tensor& x) { return fc(at::dropout(global_mean(x), dropout, is_training())); };
    return {.logits = logits, .name = "fc"};
  }

 private:
  using Shapes = std::vector<ConvNorm::Shape>;

  static Shapes basic_block(int64_t in, int64_t width, int64_t stride, int64_t first_dilation, int64_t dilation) {
    return {{.in = in, .out = width, .kernel = 3, .stride = stride, .dilation = first_dilation},
            {.in = width, .out = width, .kernel = 3, .dilation = dilation}};
  }

  static Shapes bottleneck_block(int64_t in, int64_t width, int64_t stride, int64_t dilation) {
    return {{.in = in, .out = width, .kernel = 1},
            {.in = width, .out = width, .kernel = 3, .stride = stride, .dilation = dilation},
            {.in = width, .out = 4 * width, .kernel = 1}};
  }

  /// Makes a convolution and its batch norm. `theirs` is the name of that pair in Hugging Face's ResNet.
  ConvNorm conv(const std::string& name, const std::string& norm, const std::string& theirs, ConvNorm::Shape shape) {
    alias(name, theirs + ".convolution");
    alias(norm, theirs + ".normalization");
    return {*this, name, norm, shape, {.frozen = norms_are_frozen()}};
  }

  /// Returns the channels and stride of the map that the first stage receives.
  FeatureInfo add_stem(const ResNetLayout& layout) {
    const bool small = layout.small_stem;
    const ConvNorm::Shape shape{
        .in = input_channels(), .out = layout.width, .kernel = small ? 3 : 7, .stride = small ? 1 : 2};
    const ConvNorm stem = conv("conv1", "bn1", "embedder.embedder", shape);
    add([stem](const Tensor& x) { return stem(x, Activation::kRelu); });
    if (small) return {.channels = layout.width, .stride = 1};

    end_stem({.channels = layout.width, .stride = 2});
    add(halving_max_pool);
    return {.channels = layout.width, .stride = 4};
  }

  void add_block(const std::string& ours, const std::string& theirs, const Shapes& shapes, int64_t stride) {
    std::vector<ConvNorm> path;
    path.reserve(shapes.size());
    for (size_t i = 0; i < shapes.size(); ++i) {
      path.push_back(conv(fmt::format("{}conv{}", ours, i + 1), fmt::format("{}bn{}", ours, i + 1),
                          fmt::format("{}layer.{}", theirs, i), shapes[i]));
    }

    const int64_t in = shapes.front().in;
    const int64_t out = shapes.back().out;
    std::optional<ConvNorm> shortcut;
    if (in != out || stride != 1) {
      shortcut = conv(ours + "downsample.0", ours + "downsample.1", theirs + "shortcut",
                      {.in = in, .out = out, .kernel = 1, .stride = stride});
    }

    add([path, shortcut](const Tensor& input) {
      Tensor x = input;
      for (size_t i = 0; i + 1 < path.size(); ++i) x = path[i](x, Activation::kRelu);

      // The last convolution adds the residual before its ReLU.
      const Tensor skip = second_use(input);
      const Tensor residual = shortcut ? (*shortcut)(skip, Activation::kNone) : skip;
      return path.back()(x, Activation::kRelu, residual);
    });
  }
};

/// Whether the weights of a ResNet, alone or as a detector's backbone, begin with a 3 x 3 convolution.
bool has_small_stem(const TensorMap& weights) {
  return std::ranges::any_of(weights, [](const auto& entry) {
    const auto& [name, tensor] = entry;
    const bool is_stem = name == "conv1.weight" || name.ends_with("body.conv1.weight");
    return is_stem && tensor.dim() == 4 && tensor.sizes().slice(2) == at::IntArrayRef{3, 3};
  });
}

struct ResNetConfig : BackboneConfig {
  ResNetConfig(const Scope& scope, const std::string& default_weights, const ResNetLayout& depths)
      : BackboneConfig(scope, default_weights), layout(depths) {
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

  void adopt(const TensorMap& weights) override { stem.settle(has_small_stem(weights) ? "small" : "standard"); }

  std::shared_ptr<Backbone> build(const BackbonePlan& plan) override {
    layout.width = width;
    layout.small_stem = stem.settle(plan.small_images ? "small" : "standard") == "small";
    return std::make_shared<ResNet>(plan, layout);
  }

  ResNetLayout layout;
};

}  // namespace

Kind<BackboneConfig> resnet(std::string name, const std::string& default_weights, ResNetBlock block,
                            std::array<int, 4> depths) {
  return {std::move(name), [=](const Scope& scope) {
            return std::make_unique<ResNetConfig>(scope, default_weights, ResNetLayout{block, depths});
          }};
}

}  // namespace lockstep
