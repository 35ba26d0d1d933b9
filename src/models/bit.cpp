#include "models/bit.h"

#include <cmath>

#include "kernels/convolution.h"
#include "kernels/group_norm.h"

namespace lockstep {
namespace {

struct BitLayout {
  std::array<int, 4> depths;
  int64_t width;       ///< The channels of the stem, and of the first stage's 3 x 3 convolutions.
  double epsilon = 0;  ///< Added to the variance in weight standardisation.
};

class BitNet : public Backbone {
 public:
  BitNet(const BackbonePlan& plan, const BitLayout& layout) : Backbone(plan), epsilon_(layout.epsilon) {
    add(conv("root.conv", "stem.conv", {.in = input_channels(), .out = layout.width, .kernel = 7, .stride = 2}));
    end_stem({.channels = layout.width, .stride = 2});

    // BiT pads with zeros before it pools, where a max-pool's own padding would be minus infinity.
    add([](const Tensor& x) {
      return at::max_pool2d(at::constant_pad_nd(x, {1, 1, 1, 1}), /*kernel_size=*/3, /*stride=*/2);
    });
    FeatureInfo info{.channels = layout.width, .stride = 4};

    for (int stage = 0; stage < 4; ++stage) {
      const int64_t width = layout.width << stage;
      for (int i = 0; i < layout.depths.at(stage); ++i) {
        const std::string ours = fmt::format("body.block{}.unit{:02}.", stage + 1, i + 1);
        const std::string in_timm = fmt::format("stages.{}.blocks.{}.", stage, i);
        const int64_t stride = i == 0 && stage > 0 ? 2 : 1;
        add_bottleneck(ours, in_timm, info.channels, width, stride);
        info = {.channels = 4 * width, .stride = info.stride * stride};
      }
      end_stage(info);
    }
  }

  Head add_head(int64_t classes, double dropout) override {
    const Layer last = norm_relu("head.gn", "norm", stages().back().channels);
    alias("head.conv", "head.fc");
    const Affine fc(*this, "head.conv", {classes, stages().back().channels, 1, 1});

    const Layer logits = [=, this](const Tensor& x) {
      return fc(at::dropout(global_mean(last(x)), dropout, is_training()));
    };
    return {.logits = logits, .name = "head.conv"};
  }

  [[nodiscard]] bool has_batch_norm() const override { return false; }

 private:
  /// Makes a convolution whose filters are standardised to zero mean and unit variance at each use.
  Layer conv(const std::string& name, const std::string& in_timm, const ConvNorm::Shape& shape) {
    alias(name, in_timm);
    const auto module = add_container(*this, name);
    const double bound = 1 / std::sqrt(shape.in * shape.kernel * shape.kernel);
    const Tensor drawn = at::empty({shape.out, shape.in, shape.kernel, shape.kernel}).uniform_(-bound, bound);
    const Tensor weight = module->register_parameter("weight", drawn);

    return [=, epsilon = epsilon_](const Tensor& x) {
      const Tensor filters = weight.permute({0, 2, 3, 1});  // Channels-last weights lie in memory in this order.
      const Tensor standard = at::layer_norm(filters, filters.sizes().slice(1), /*weight=*/{}, /*bias=*/{}, epsilon);
      return convolve(x, standard.permute({0, 3, 1, 2}), {.stride = shape.stride, .padding = shape.kernel / 2});
    };
  }

  Layer norm_relu(const std::string& name, const std::string& in_timm, int64_t channels) {
    constexpr int64_t kGroups = 32;
    alias(name, in_timm);
    const auto module = add_container(*this, name);
    const Tensor weight = module->register_parameter("weight", at::ones(channels));
    const Tensor bias = module->register_parameter("bias", at::zeros(channels));

    return [=](const Tensor& x) {
      return group_norm_act(x, {.groups = kGroups, .weight = weight, .bias = bias, .relu = true},
                            column_backend_for(Kernel::kGroupNorm, x));
    };
  }

  /// Adds a pre-activation bottleneck block, which has `width` channels inside and gives four times as many.
  void add_bottleneck(const std::string& ours, const std::string& in_timm, int64_t in, int64_t width, int64_t stride) {
    const int64_t out = 4 * width;
    const std::array<ConvNorm::Shape, 3> shapes{{{.in = in, .out = width, .kernel = 1},
                                                 {.in = width, .out = width, .kernel = 3, .stride = stride},
                                                 {.in = width, .out = out, .kernel = 1}}};

    std::vector<Layer> path;
    for (size_t i = 1; i <= shapes.size(); ++i) {
      const ConvNorm::Shape& shape = shapes.at(i - 1);
      path.push_back(norm_relu(fmt::format("{}gn{}", ours, i), fmt::format("{}norm{}", in_timm, i), shape.in));
      path.push_back(conv(fmt::format("{}conv{}", ours, i), fmt::format("{}conv{}", in_timm, i), shape));
    }

    Layer shortcut;
    if (in != out) {
      shortcut =
          conv(ours + "downsample", in_timm + "downsample.conv", {.in = in, .out = out, .kernel = 1, .stride = stride});
    }

    // A shortcut with a convolution starts after the first norm and ReLU. A plain one starts before them.
    add([=](const Tensor& input) {
      const Tensor activated = path[0](input);
      Tensor x = activated;
      for (size_t i = 1; i < path.size(); ++i) x = path[i](x);
      return x + (shortcut ? shortcut(activated) : input);
    });
  }

  double epsilon_;
};

struct BitConfig : BackboneConfig {
  BitConfig(const Scope& scope, const std::string& default_weights, const BitLayout& layout)
      : BackboneConfig(scope, default_weights), layout(layout) {}

  Auto<double> weight_epsilon = automatic<double>(
      "weight_epsilon", above(0), "Added to the variance of a filter's weights; 1e-10, or 1e-8 for timm's weights.");

  void adopt(const TensorMap& weights) override {
    const bool is_from_timm = weights.contains("stem.conv.weight");
    if (is_from_timm) weight_epsilon.settle(1e-8);
  }

  std::shared_ptr<Backbone> build(const BackbonePlan& plan) override {
    layout.epsilon = weight_epsilon.settle(1e-10);
    return std::make_shared<BitNet>(plan, layout);
  }

  BitLayout layout;
};

}  // namespace

Kind<BackboneConfig> bit(int layers, int64_t factor) {
  static const std::map<int, std::array<int, 4>> kDepths{
      {50, {3, 4, 6, 3}}, {101, {3, 4, 23, 3}}, {152, {3, 8, 36, 3}}};

  const auto make_config = [=](const Scope& scope) {
    const std::string weights = fmt::format("timm/resnetv2_{}x{}_bit.goog_in21k", layers, factor);
    return std::make_unique<BitConfig>(scope, weights, BitLayout{.depths = kDepths.at(layers), .width = 64 * factor});
  };
  return {fmt::format("bit_r{}x{}", layers, factor), make_config};
}

}  // namespace lockstep
