#include "models/mobile_nets.h"

#include <cmath>

namespace lockstep {
namespace {

using Nonlinearity = Tensor (*)(const Tensor&);

enum class MobileFamily : uint8_t { kV2, kV3, kEfficient };

/// Expand to `hidden` channels, filter each, perhaps squeeze and excite, and project to `out`.
struct InvertedBlock {
  int64_t hidden, kernel, stride, squeezed, out;
  Nonlinearity activation;
};

struct MobileLayout {
  MobileFamily family;
  Nonlinearity activation;  ///< Of the stem and the last convolution.
  int64_t stem, last, head = 0;
  std::vector<std::vector<InvertedBlock>> groups;
};

class MobileNet : public Backbone {
 public:
  MobileNet(const BackbonePlan& plan, MobileLayout layout) : Backbone(plan), layout_(std::move(layout)) {
    add(conv("features.0.0", "features.0.1", "conv_stem", "bn1", {3, layout_.stem, 3, 2}, layout_.activation));
    FeatureInfo info{layout_.stem, 2};
    const bool efficient = layout_.family == MobileFamily::kEfficient;
    size_t blocks = 0, block = 0;
    for (const auto& group : layout_.groups) blocks += group.size();
    for (size_t g = 0; g < layout_.groups.size(); ++g) {
      for (size_t i = 0; i < layout_.groups[g].size(); ++i, ++block) {
        const InvertedBlock& shape = layout_.groups[g][i];
        if (shape.stride > 1 && info.stride == 2) end_stem(info);
        if (shape.stride > 1 && info.stride > 2) end_stage(info);
        const std::string ours =
            efficient ? fmt::format("features.{}.{}", g + 1, i) : fmt::format("features.{}", block + 1);
        const double drop =
            efficient ? plan.last_drop.value_or(0.2) * static_cast<double>(block) / static_cast<double>(blocks) : 0;
        add_block(ours, fmt::format("blocks.{}.{}.", g, i), info.channels, shape, drop);
        info = {shape.out, info.stride * shape.stride};
      }
    }
    const std::string last = fmt::format("features.{}.", (efficient ? layout_.groups.size() : blocks) + 1);
    const std::string theirs = fmt::format("blocks.{}.0.", layout_.groups.size());
    add(conv(last + "0", last + "1", is_v3() ? theirs + "conv" : "conv_head", is_v3() ? theirs + "bn1" : "bn2",
             {info.channels, layout_.last, 1}, layout_.activation));
    end_stage({layout_.last, info.stride});
  }

  Head add_head(int64_t classes, double dropout) override {
    Layer hidden = global_mean;
    if (is_v3()) {
      alias("classifier.0", "conv_head");
      const Affine fc = Affine(*this, "classifier.0", {layout_.head, layout_.last}).normal(0.01);
      hidden = [fc](const Tensor& x) { return at::hardswish(fc(global_mean(x))); };
    }
    const std::string name = is_v3() ? "classifier.3" : "classifier.1";
    alias(name, "classifier");
    const Affine fc = Affine(*this, name, {classes, is_v3() ? layout_.head : layout_.last}).normal(0.01);
    return {[=, this](const Tensor& x) { return fc(at::dropout(hidden(x), dropout, is_training())); }, name};
  }

  [[nodiscard]] TensorMap translate(const TensorMap& weights) const override {
    TensorMap renamed = Backbone::translate(weights);
    // timm's norms all have the usual epsilon. Only its sum with the variance matters.
    for (auto& [name, tensor] : renamed) {
      if (name.ends_with("running_var") && !weights.contains(name))
        tensor = tensor.to(at::kDouble) + (NormOptions{}.epsilon - norm_options().epsilon);
    }
    return renamed;
  }

 private:
  [[nodiscard]] bool is_v3() const { return layout_.family == MobileFamily::kV3; }

  [[nodiscard]] NormOptions norm_options() const {
    return is_v3() ? NormOptions{norms_are_frozen(), 1e-3, 0.01} : NormOptions{norms_are_frozen()};
  }

  /// The second pair of names is timm's.
  Layer conv(const std::string& name, const std::string& norm, const std::string& their_name,
             const std::string& their_norm, const ConvNorm::Shape& shape, Nonlinearity activation) {
    alias(name, their_name);
    alias(norm, their_norm);
    const ConvNorm layer(*this, name, norm, shape, norm_options());
    return [=](const Tensor& x) {
      if (activation == at::relu) return layer(x, Activation::kRelu);
      if (activation == at::silu) return layer(x, Activation::kSilu);
      const Tensor y = layer(x, Activation::kNone);
      return activation == nullptr ? y : activation(y);
    };
  }

  Layer squeeze_excite(const std::string& ours, const std::string& theirs, int64_t channels, int64_t squeezed) {
    const auto pointwise = [&](const char* name, const char* their_name, int64_t in, int64_t out) {
      alias(ours + name, theirs + their_name);
      return Affine(*this, ours + name, {out, in, 1, 1}).normal(std::sqrt(2.0 / static_cast<double>(out)));
    };
    const Affine down = pointwise("fc1", "se.conv_reduce", channels, squeezed);
    const Affine up = pointwise("fc2", "se.conv_expand", squeezed, channels);
    return [=, hard = is_v3()](const Tensor& x) {
      const Tensor summary = down(global_mean(x));
      const Tensor gate = hard ? at::hardsigmoid(up(summary.relu())) : up(at::silu(summary)).sigmoid();
      return x * gate.unsqueeze(2).unsqueeze(3);
    };
  }

  void add_block(const std::string& ours, const std::string& theirs, int64_t in, const InvertedBlock& shape,
                 double drop) {
    const bool v2 = layout_.family == MobileFamily::kV2, expands = shape.hidden != in;
    std::vector<Layer> path;
    const auto place = [&](size_t ahead = 0) {
      return fmt::format("{}.{}.{}", ours, v2 ? "conv" : "block", path.size() + ahead);
    };
    int norms = 0;
    const auto add_conv = [&](const char* their_name, const ConvNorm::Shape& conv_shape, Nonlinearity activation) {
      const bool bare = v2 && activation == nullptr;
      path.push_back(conv(bare ? place() : place() + ".0", bare ? place(1) : place() + ".1", theirs + their_name,
                          fmt::format("{}bn{}", theirs, ++norms), conv_shape, activation));
    };
    if (expands) add_conv("conv_pw", {in, shape.hidden, 1}, shape.activation);
    add_conv("conv_dw", {shape.hidden, shape.hidden, shape.kernel, shape.stride, 1, shape.hidden}, shape.activation);
    if (shape.squeezed > 0) path.push_back(squeeze_excite(place() + ".", theirs, shape.hidden, shape.squeezed));
    add_conv(expands ? "conv_pwl" : "conv_pw", {shape.hidden, shape.out, 1}, nullptr);
    add([this, path, drop, residual = shape.stride == 1 && in == shape.out](const Tensor& input) {
      Tensor x = input;
      for (const Layer& layer : path) x = layer(x);
      return residual ? add_branch(input, x, drop, is_training()) : x;
    });
  }

  MobileLayout layout_;
};

/// MobileNet v2 and EfficientNet: seven groups, in each of which one block repeats.
std::shared_ptr<Backbone> repeating_net(const BackbonePlan& plan, MobileFamily family, std::array<int, 7> repeats,
                                        std::array<int64_t, 7> widths, std::array<int64_t, 7> kernels) {
  constexpr std::array kStrides{1, 2, 2, 2, 1, 2, 1};
  const bool efficient = family == MobileFamily::kEfficient;
  MobileLayout layout{family, efficient ? at::silu : at::relu6, 32, 1280};
  for (int64_t g = 0, in = layout.stem; g < 7; ++g) {
    auto& group = layout.groups.emplace_back();
    for (int i = 0; i < repeats.at(g); ++i, in = widths.at(g)) {
      group.push_back({g == 0 ? in : 6 * in, kernels.at(g), i == 0 ? kStrides.at(g) : 1, efficient ? in / 4 : 0,
                       widths.at(g), layout.activation});
    }
  }
  return std::make_shared<MobileNet>(plan, layout);
}

std::shared_ptr<Backbone> efficientnet(const BackbonePlan& plan, std::array<int, 7> repeats) {
  return repeating_net(plan, MobileFamily::kEfficient, repeats, {16, 24, 40, 80, 112, 192, 320}, {3, 3, 5, 3, 5, 5, 3});
}

}  // namespace

std::shared_ptr<Backbone> mobilenet_v2(const BackbonePlan& plan) {
  return repeating_net(plan, MobileFamily::kV2, {1, 2, 3, 4, 3, 3, 1}, {16, 24, 32, 64, 96, 160, 320},
                       {3, 3, 3, 3, 3, 3, 3});
}

std::shared_ptr<Backbone> mobilenet_v3_small(const BackbonePlan& plan) {
  const Nonlinearity relu = at::relu, swish = at::hardswish;
  MobileLayout layout{MobileFamily::kV3, swish, 16, 576, 1024};
  layout.groups = {{{16, 3, 2, 8, 16, relu}},
                   {{72, 3, 2, 0, 24, relu}, {88, 3, 1, 0, 24, relu}},
                   {{96, 5, 2, 24, 40, swish}, {240, 5, 1, 64, 40, swish}, {240, 5, 1, 64, 40, swish}},
                   {{120, 5, 1, 32, 48, swish}, {144, 5, 1, 40, 48, swish}},
                   {{288, 5, 2, 72, 96, swish}, {576, 5, 1, 144, 96, swish}, {576, 5, 1, 144, 96, swish}}};
  return std::make_shared<MobileNet>(plan, layout);
}

std::shared_ptr<Backbone> mobilenet_v3_large(const BackbonePlan& plan) {
  const Nonlinearity relu = at::relu, swish = at::hardswish;
  MobileLayout layout{MobileFamily::kV3, swish, 16, 960, 1280};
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
  return efficientnet(plan, {1, 2, 2, 3, 3, 4, 1});
}

std::shared_ptr<Backbone> efficientnet_b1(const BackbonePlan& plan) {
  return efficientnet(plan, {2, 3, 3, 4, 4, 5, 2});
}

}  // namespace lockstep
