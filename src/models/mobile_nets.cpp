#include "models/mobile_nets.h"

#include <cmath>

namespace lockstep {
namespace {

using Nonlinearity = Tensor (*)(const Tensor&);

enum class MobileFamily : uint8_t { kV2, kV3, kEfficient };

/// An inverted residual block. It expands the channels, applies a depthwise convolution, perhaps squeezes and excites,
/// and projects to its output.
struct InvertedBlock {
  int64_t hidden;  ///< The channels after expanding. If the input has as many, the block does not expand.
  int64_t kernel;
  int64_t stride;
  int64_t squeezed;  ///< The channels inside squeeze-and-excitation, or 0 for none.
  int64_t out;
  Nonlinearity activation;
};

struct MobileLayout {
  MobileFamily family;
  Nonlinearity activation;  ///< This follows the stem and the last convolution.
  int64_t stem;             ///< The channels after the first convolution.
  int64_t last;             ///< The channels after the last convolution.
  int64_t head = 0;         ///< The width of the hidden layer in the classifier, which only v3 has.

  /// The blocks, in the groups by which timm names them.
  std::vector<std::vector<InvertedBlock>> groups;
};

/// The paths of a convolution and of its batch norm, in torchvision's network or in timm's.
struct ConvNormPaths {
  std::string conv;
  std::string norm;
};

class MobileNet : public Backbone {
 public:
  MobileNet(const BackbonePlan& plan, MobileLayout layout) : Backbone(plan), layout_(std::move(layout)) {
    add(conv({"features.0.0", "features.0.1"}, {"conv_stem", "bn1"},
             {.in = input_channels(), .out = layout_.stem, .kernel = 3, .stride = 2}, layout_.activation));
    FeatureInfo info{.channels = layout_.stem, .stride = 2};

    // Of these networks, only EfficientNet has stochastic depth.
    const double last_drop = is_efficientnet() ? plan.last_drop.value_or(0.2) : 0;
    const size_t blocks = count_blocks();

    size_t block = 0;
    for (size_t group = 0; group < layout_.groups.size(); ++group) {
      for (size_t i = 0; i < layout_.groups[group].size(); ++i) {
        // The stem and each stage end where the next block halves the resolution.
        const InvertedBlock& shape = layout_.groups[group][i];
        if (shape.stride > 1 && info.stride == 2) end_stem(info);
        if (shape.stride > 1 && info.stride > 2) end_stage(info);

        const std::string ours =
            is_efficientnet() ? fmt::format("features.{}.{}", group + 1, i) : fmt::format("features.{}", block + 1);
        const std::string in_timm = fmt::format("blocks.{}.{}.", group, i);
        const double drop_path = last_drop * static_cast<double>(block) / static_cast<double>(blocks);
        add_block(ours, in_timm, info.channels, shape, drop_path);

        info = {.channels = shape.out, .stride = info.stride * shape.stride};
        ++block;
      }
    }

    add_last_conv(info.channels);
    end_stage({.channels = layout_.last, .stride = info.stride});
  }

  Head add_head(int64_t classes, double dropout) override {
    Layer hidden = global_mean;
    if (is_v3()) {
      alias("classifier.0", "conv_head");
      const Affine fc = Affine(*this, "classifier.0", {layout_.head, layout_.last}).reinit_normal(0.01);
      hidden = [fc](const Tensor& x) { return at::hardswish(fc(global_mean(x))); };
    }

    const std::string name = is_v3() ? "classifier.3" : "classifier.1";
    alias(name, "classifier");
    const Affine fc = Affine(*this, name, {classes, is_v3() ? layout_.head : layout_.last}).reinit_normal(0.01);

    const Layer logits = [=, this](const Tensor& x) { return fc(at::dropout(hidden(x), dropout, is_training())); };
    return {.logits = logits, .name = name};
  }

  [[nodiscard]] TensorMap translate(const TensorMap& weights) const override {
    TensorMap renamed = Backbone::translate(weights);

    // timm's batch norms all have the default epsilon, which those of torchvision's v3 do not. Only the sum of epsilon
    // and the variance matters, so timm's variances take up the difference.
    for (auto& [name, tensor] : renamed) {
      const bool is_from_timm = !weights.contains(name);
      if (is_from_timm && name.ends_with("running_var")) {
        tensor = tensor.to(at::kDouble) + (NormOptions{}.epsilon - norm_options().epsilon);
      }
    }
    return renamed;
  }

 private:
  [[nodiscard]] bool is_v2() const { return layout_.family == MobileFamily::kV2; }
  [[nodiscard]] bool is_v3() const { return layout_.family == MobileFamily::kV3; }
  [[nodiscard]] bool is_efficientnet() const { return layout_.family == MobileFamily::kEfficient; }

  [[nodiscard]] size_t count_blocks() const {
    size_t blocks = 0;
    for (const auto& group : layout_.groups) blocks += group.size();
    return blocks;
  }

  [[nodiscard]] NormOptions norm_options() const {
    if (is_v3()) return {.frozen = norms_are_frozen(), .epsilon = 1e-3, .momentum = 0.01};
    return {.frozen = norms_are_frozen()};
  }

  /// Makes a convolution with its batch norm and its activation, which may be null.
  Layer conv(const ConvNormPaths& ours, const ConvNormPaths& in_timm, const ConvNorm::Shape& shape,
             Nonlinearity activation) {
    alias(ours.conv, in_timm.conv);
    alias(ours.norm, in_timm.norm);
    const ConvNorm layer(*this, ours.conv, ours.norm, shape, norm_options());

    return [=](const Tensor& x) {
      // These two activations are fused with the norm.
      if (activation == at::relu) return layer(x, Activation::kRelu);
      if (activation == at::silu) return layer(x, Activation::kSilu);

      const Tensor y = layer(x, Activation::kNone);
      return activation == nullptr ? y : activation(y);
    };
  }

  Layer squeeze_excite(const std::string& ours, const std::string& in_timm, int64_t channels, int64_t squeezed) {
    const auto pointwise = [&](const char* name, const char* name_in_timm, int64_t in, int64_t out) {
      alias(ours + name, in_timm + name_in_timm);
      return Affine(*this, ours + name, {out, in, 1, 1}).reinit_normal(std::sqrt(2.0 / static_cast<double>(out)));
    };
    const Affine down = pointwise("fc1", "se.conv_reduce", channels, squeezed);
    const Affine up = pointwise("fc2", "se.conv_expand", squeezed, channels);

    return [=, hard = is_v3()](const Tensor& x) {
      const Tensor summary = down(global_mean(x));
      const Tensor gate = hard ? at::hardsigmoid(up(summary.relu())) : up(at::silu(summary)).sigmoid();
      return x * gate.unsqueeze(2).unsqueeze(3);
    };
  }

  void add_block(const std::string& ours, const std::string& in_timm, int64_t in, const InvertedBlock& shape,
                 double drop_path) {
    // torchvision numbers the parts of a block in their order, and timm numbers only the norms.
    std::vector<Layer> path;
    int norms = 0;
    const auto part = [&](size_t index) { return fmt::format("{}.{}.{}", ours, is_v2() ? "conv" : "block", index); };

    const auto add_conv = [&](const char* name_in_timm, const ConvNorm::Shape& conv_shape, Nonlinearity activation) {
      // A convolution and its norm make one part. Only in v2's projection is each of them a part of its own.
      const size_t index = path.size();
      const bool is_split = is_v2() && activation == nullptr;
      const ConvNormPaths paths = is_split ? ConvNormPaths{part(index), part(index + 1)}
                                           : ConvNormPaths{part(index) + ".0", part(index) + ".1"};
      ++norms;
      path.push_back(
          conv(paths, {in_timm + name_in_timm, fmt::format("{}bn{}", in_timm, norms)}, conv_shape, activation));
    };

    const int64_t hidden = shape.hidden;
    const bool expands = hidden != in;
    if (expands) add_conv("conv_pw", {.in = in, .out = hidden, .kernel = 1}, shape.activation);
    add_conv("conv_dw", {.in = hidden, .out = hidden, .kernel = shape.kernel, .stride = shape.stride, .groups = hidden},
             shape.activation);
    if (shape.squeezed > 0) path.push_back(squeeze_excite(part(path.size()) + ".", in_timm, hidden, shape.squeezed));
    add_conv(expands ? "conv_pwl" : "conv_pw", {.in = hidden, .out = shape.out, .kernel = 1}, /*activation=*/nullptr);

    const bool has_residual = shape.stride == 1 && in == shape.out;
    add([this, path, drop_path, has_residual](const Tensor& input) {
      Tensor x = input;
      for (const Layer& layer : path) x = layer(x);
      return has_residual ? add_branch(input, x, drop_path, is_training()) : x;
    });
  }

  /// Adds the 1 x 1 convolution that follows the last block.
  void add_last_conv(int64_t in) {
    const size_t index = (is_efficientnet() ? layout_.groups.size() : count_blocks()) + 1;
    const ConvNormPaths ours{fmt::format("features.{}.0", index), fmt::format("features.{}.1", index)};

    const std::string last_group = fmt::format("blocks.{}.0.", layout_.groups.size());
    const ConvNormPaths in_timm =
        is_v3() ? ConvNormPaths{last_group + "conv", last_group + "bn1"} : ConvNormPaths{"conv_head", "bn2"};

    add(conv(ours, in_timm, {.in = in, .out = layout_.last, .kernel = 1}, layout_.activation));
  }

  MobileLayout layout_;
};

/// MobileNet v2 and EfficientNet have seven groups, in each of which one block repeats.
struct RepeatedGroups {
  std::array<int, 7> repeats;
  std::array<int64_t, 7> widths;
  std::array<int64_t, 7> kernels;
};

std::shared_ptr<Backbone> repeating_net(const BackbonePlan& plan, MobileFamily family, const RepeatedGroups& groups) {
  constexpr std::array kStrides{1, 2, 2, 2, 1, 2, 1};
  const bool efficient = family == MobileFamily::kEfficient;
  MobileLayout layout{.family = family, .activation = efficient ? at::silu : at::relu6, .stem = 32, .last = 1280};

  int64_t in = layout.stem;
  for (size_t group = 0; group < kStrides.size(); ++group) {
    const int64_t expansion = group == 0 ? 1 : 6;
    std::vector<InvertedBlock>& blocks = layout.groups.emplace_back();
    for (int i = 0; i < groups.repeats.at(group); ++i) {
      blocks.push_back({.hidden = expansion * in,
                        .kernel = groups.kernels.at(group),
                        .stride = i == 0 ? kStrides.at(group) : 1,
                        .squeezed = efficient ? in / 4 : 0,
                        .out = groups.widths.at(group),
                        .activation = layout.activation});
      in = groups.widths.at(group);
    }
  }
  return std::make_shared<MobileNet>(plan, layout);
}

std::shared_ptr<Backbone> efficientnet(const BackbonePlan& plan, std::array<int, 7> repeats) {
  return repeating_net(
      plan, MobileFamily::kEfficient,
      {.repeats = repeats, .widths = {16, 24, 40, 80, 112, 192, 320}, .kernels = {3, 3, 5, 3, 5, 5, 3}});
}

}  // namespace

std::shared_ptr<Backbone> mobilenet_v2(const BackbonePlan& plan) {
  return repeating_net(
      plan, MobileFamily::kV2,
      {.repeats = {1, 2, 3, 4, 3, 3, 1}, .widths = {16, 24, 32, 64, 96, 160, 320}, .kernels = {3, 3, 3, 3, 3, 3, 3}});
}

std::shared_ptr<Backbone> mobilenet_v3_small(const BackbonePlan& plan) {
  const Nonlinearity relu = at::relu;
  const Nonlinearity swish = at::hardswish;
  MobileLayout layout{.family = MobileFamily::kV3, .activation = swish, .stem = 16, .last = 576, .head = 1024};

  // Each block is {hidden, kernel, stride, squeezed, out, activation}.
  layout.groups = {{{16, 3, 2, 8, 16, relu}},
                   {{72, 3, 2, 0, 24, relu}, {88, 3, 1, 0, 24, relu}},
                   {{96, 5, 2, 24, 40, swish}, {240, 5, 1, 64, 40, swish}, {240, 5, 1, 64, 40, swish}},
                   {{120, 5, 1, 32, 48, swish}, {144, 5, 1, 40, 48, swish}},
                   {{288, 5, 2, 72, 96, swish}, {576, 5, 1, 144, 96, swish}, {576, 5, 1, 144, 96, swish}}};
  return std::make_shared<MobileNet>(plan, layout);
}

std::shared_ptr<Backbone> mobilenet_v3_large(const BackbonePlan& plan) {
  const Nonlinearity relu = at::relu;
  const Nonlinearity swish = at::hardswish;
  MobileLayout layout{.family = MobileFamily::kV3, .activation = swish, .stem = 16, .last = 960, .head = 1280};

  // Each block is {hidden, kernel, stride, squeezed, out, activation}.
  layout.groups = {
      {{16, 3, 1, 0, 16, relu}},
      {{64, 3, 2, 0, 24, relu}, {72, 3, 1, 0, 24, relu}},
      {{72, 5, 2, 24, 40, relu}, {120, 5, 1, 32, 40, relu}, {120, 5, 1, 32, 40, relu}},
      {{240, 3, 2, 0, 80, swish}, {200, 3, 1, 0, 80, swish}, {184, 3, 1, 0, 80, swish}, {184, 3, 1, 0, 80, swish}},
      {{480, 3, 1, 120, 112, swish}, {672, 3, 1, 168, 112, swish}},
      {{672, 5, 2, 168, 160, swish}, {960, 5, 1, 240, 160, swish}, {960, 5, 1, 240, 160, swish}}};
  return std::make_shared<MobileNet>(plan, layout);
}

std::shared_ptr<Backbone> efficientnet_b0(const BackbonePlan& plan) {
  return efficientnet(plan, /*repeats=*/{1, 2, 2, 3, 3, 4, 1});
}

std::shared_ptr<Backbone> efficientnet_b1(const BackbonePlan& plan) {
  return efficientnet(plan, /*repeats=*/{2, 3, 3, 4, 4, 5, 2});
}

}  // namespace lockstep
