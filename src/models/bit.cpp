#include "models/bit.h"

#include <cmath>

#include "kernels/convolution.h"
#include "kernels/group_norm.h"

namespace lockstep {
namespace {

struct BitLayout {
  std::array<int, 4> depths;
  int64_t width;
  double epsilon = 0;
};

class BitNet : public Backbone {
 public:
  BitNet(const BackbonePlan& plan, const BitLayout& layout) : Backbone(plan), epsilon_(layout.epsilon) {
    add(conv("root.conv", "stem.conv", {3, layout.width, 7, 2}));
    end_stem({layout.width, 2});
    add([](const Tensor& x) { return at::max_pool2d(at::constant_pad_nd(x, {1, 1, 1, 1}), 3, 2); });
    FeatureInfo info{layout.width, 4};
    for (int64_t stage = 0, width = layout.width; stage < 4; ++stage, width *= 2) {
      for (int i = 0; i < layout.depths.at(stage); ++i) {
        const int64_t stride = i == 0 && stage > 0 ? 2 : 1;
        add_unit(fmt::format("body.block{}.unit{:02}.", stage + 1, i + 1),
                 fmt::format("stages.{}.blocks.{}.", stage, i), {info.channels, width, 3, stride});
        info = {4 * width, info.stride * stride};
      }
      end_stage(info);
    }
  }

  Head add_head(int64_t classes, double dropout) override {
    const Layer last = norm_relu("head.gn", "norm", stages().back().channels);
    alias("head.conv", "head.fc");
    const Affine fc(*this, "head.conv", {classes, stages().back().channels, 1, 1});
    return {[=, this](const Tensor& x) { return fc(at::dropout(global_mean(last(x)), dropout, is_training())); },
            "head.conv"};
  }

  [[nodiscard]] bool has_batch_norm() const override { return false; }

 private:
  /// The second name is timm's.
  Layer conv(const std::string& name, const std::string& theirs, const ConvNorm::Shape& shape) {
    alias(name, theirs);
    const double bound = 1 / std::sqrt(shape.in * shape.kernel * shape.kernel);
    const Tensor weight =
        add_container(*this, name)
            ->register_parameter("weight",
                                 at::empty({shape.out, shape.in, shape.kernel, shape.kernel}).uniform_(-bound, bound));
    return [=, epsilon = epsilon_](const Tensor& x) {
      const Tensor filters = weight.permute({0, 2, 3, 1});  // As they lie in memory.
      const Tensor standard = at::layer_norm(filters, filters.sizes().slice(1), {}, {}, epsilon);
      return convolve(x, standard.permute({0, 3, 1, 2}), {.stride = shape.stride, .padding = shape.kernel / 2});
    };
  }

  Layer norm_relu(const std::string& name, const std::string& theirs, int64_t channels) {
    constexpr int64_t kGroups = 32;
    alias(name, theirs);
    const auto module = add_container(*this, name);
    const Tensor weight = module->register_parameter("weight", at::ones(channels));
    const Tensor bias = module->register_parameter("bias", at::zeros(channels));
    return [=](const Tensor& x) {
      return group_norm_act(x, {.groups = kGroups, .weight = weight, .bias = bias, .relu = true},
                            column_backend_for(Kernel::kGroupNorm, x));
    };
  }

  /// `middle` is the 3 x 3 convolution's shape, but with the unit's own input.
  void add_unit(const std::string& ours, const std::string& theirs, const ConvNorm::Shape& middle) {
    const int64_t in = middle.in, width = middle.out;
    const std::array<ConvNorm::Shape, 3> shapes{
        {{in, width, 1}, {width, width, 3, middle.stride}, {width, 4 * width, 1}}};
    std::vector<Layer> path;
    for (int i = 1; const auto& shape : shapes) {
      path.push_back(norm_relu(fmt::format("{}gn{}", ours, i), fmt::format("{}norm{}", theirs, i), shape.in));
      path.push_back(conv(fmt::format("{}conv{}", ours, i), fmt::format("{}conv{}", theirs, i), shape));
      ++i;
    }
    Layer shortcut;
    if (in != 4 * width)
      shortcut = conv(ours + "downsample", theirs + "downsample.conv", {in, 4 * width, 1, middle.stride});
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
  BitConfig(const Scope& scope, const std::string& usual_weights, const BitLayout& layout)
      : BackboneConfig(scope, usual_weights), layout(layout) {}

  Auto<double> weight_epsilon = automatic<double>(
      "weight_epsilon", above(0), "Added to the variance of a filter's weights; 1e-10, or 1e-8 for timm's weights.");

  void adopt(const TensorMap& weights) override {
    if (weights.contains("stem.conv.weight")) weight_epsilon.settle(1e-8);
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
  return {fmt::format("bit_r{}x{}", layers, factor), [=](const Scope& scope) {
            return std::make_unique<BitConfig>(scope, fmt::format("timm/resnetv2_{}x{}_bit.goog_in21k", layers, factor),
                                               BitLayout{kDepths.at(layers), 64 * factor});
          }};
}

}  // namespace lockstep
