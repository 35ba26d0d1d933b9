#include "models/convnext.h"

#include <numeric>

#include "core/error.h"
#include "kernels/convolution.h"
#include "kernels/gelu_grn.h"

namespace lockstep {
namespace {

constexpr double kConvNeXtEpsilon = 1e-6;

/// The path of one module in torchvision's network, and its path in timm's.
struct ConvNeXtName {
  std::string torchvision;
  std::string timm;

  [[nodiscard]] ConvNeXtName child(const char* in_torchvision, const char* in_timm) const {
    return {.torchvision = torchvision + in_torchvision, .timm = timm + in_timm};
  }
};

/// The parameters of ConvNeXt V2's global response normalisation.
struct GrnWeights {
  Tensor weight;
  Tensor bias;
};

Tensor require_convnext_size(const Tensor& images) {
  constexpr int64_t kStride = 32;
  if (std::min(images.size(2), images.size(3)) >= kStride) return images;
  throw InputError("ConvNeXt needs 32 pixels per side, but its input is {} x {}", images.size(3), images.size(2));
}

class ConvNeXt : public Backbone {
 public:
  ConvNeXt(const BackbonePlan& plan, const ConvNeXtLayout& layout)
      : Backbone(plan), v2_(layout.v2), as_encoder_(plan.as_encoder) {
    add(require_convnext_size);

    FeatureInfo info{.channels = layout.width, .stride = 4};
    add_patch_conv({"features.0.0", "stem.0"}, /*in=*/input_channels(), /*out=*/info.channels, /*side=*/4);
    add(norm({"features.0.1", "stem.1"}, info.channels));

    // In timm, the networks that are narrower than "tiny" store their linear layers as 1 x 1 convolutions.
    const bool as_convolutions = layout.width < 96;
    const int blocks = std::accumulate(layout.depths.begin(), layout.depths.end(), 0);
    const double last_drop = plan.last_drop.value_or(layout.last_drop);

    int block = 0;
    for (int stage = 0; stage < 4; ++stage) {
      if (stage > 0) {
        const ConvNeXtName name{fmt::format("features.{}", 2 * stage), fmt::format("stages.{}.downsample", stage)};
        add(norm(name.child(".0", ".0"), info.channels));
        add_patch_conv(name.child(".1", ".1"), /*in=*/info.channels, /*out=*/2 * info.channels, /*side=*/2);
        info = {.channels = 2 * info.channels, .stride = 2 * info.stride};
      }

      for (int i = 0; i < layout.depths.at(stage); ++i) {
        const ConvNeXtName name{fmt::format("features.{}.{}", 2 * stage + 1, i),
                                fmt::format("stages.{}.blocks.{}", stage, i)};
        const double drop_path = last_drop * block / (blocks - 1);
        add_block(name, info.channels, as_convolutions, drop_path);
        ++block;
      }
      end_stage(info);
    }
  }

  Head add_head(int64_t classes, double dropout) override {
    const ConvNeXtName name{"classifier.2", "head.fc"};
    const Layer last_norm = norm({"classifier.0", "head.norm"}, stages().back().channels);
    const Affine fc = affine(name, {classes, stages().back().channels});

    const Layer logits = [=, this](const Tensor& x) {
      return fc(at::dropout(last_norm(at::adaptive_avg_pool2d(x, {1, 1})).flatten(1), dropout, is_training()));
    };
    return {.logits = logits, .name = register_name(name)};
  }

  [[nodiscard]] bool has_batch_norm() const override { return false; }

 private:
  /// Returns the path that this network uses for a module, and registers timm's paths as its aliases. timm has two: its
  /// feature extractors flatten "stem.0" and "stages.0" to "stem_0" and "stages_0".
  std::string register_name(const ConvNeXtName& name) {
    std::string flattened = name.timm;
    if (flattened.starts_with("stem") || flattened.starts_with("stages")) flattened[flattened.find('.')] = '_';

    const std::string& in_timm = as_encoder_ ? flattened : name.timm;
    std::string ours = v2_ ? in_timm : name.torchvision;
    alias(ours, name.timm);
    alias(ours, flattened);
    return ours;
  }

  Affine affine(const ConvNeXtName& name, at::IntArrayRef shape) {
    return Affine(*this, register_name(name), shape).reinit_normal(0.02);
  }

  GrnWeights add_grn(const ConvNeXtName& name, int64_t channels) {
    const auto module = add_container(*this, register_name(name));
    return {.weight = module->register_parameter("weight", at::zeros(channels)),
            .bias = module->register_parameter("bias", at::zeros(channels))};
  }

  Tensor add_layer_scale(const ConvNeXtName& block, int64_t channels) {
    register_name(block.child(".layer_scale", ".gamma"));
    const auto module = add_container(*this, block.torchvision);
    return module->register_parameter("layer_scale", at::full({channels, 1, 1}, 1e-6));
  }

  Layer norm(const ConvNeXtName& name, int64_t channels) {
    const LayerNorm layer = layer_norm(*this, register_name(name), channels, kConvNeXtEpsilon);
    return [layer](const Tensor& x) { return layer.over_channels(x); };
  }

  /// Adds a convolution whose stride equals its kernel's `side`, so that it reads patches that do not overlap.
  void add_patch_conv(const ConvNeXtName& name, int64_t in, int64_t out, int64_t side) {
    const Affine conv = affine(name, {out, in, side, side});
    add([=](const Tensor& x) {
      return convolve(x, for_autocast(conv.weight), {.stride = side}, {.bias = for_autocast(conv.bias)});
    });
  }

  /// Adds a residual block of a depthwise 7 x 7 convolution, a layer norm, and an MLP on each pixel. V1 scales the
  /// branch by a learned factor per channel. V2 has GRN inside the MLP instead.
  void add_block(const ConvNeXtName& name, int64_t channels, bool as_convolutions, double drop_path) {
    const auto linear = [&](const ConvNeXtName& part, int64_t in, int64_t out) {
      return affine(part, as_convolutions ? std::vector<int64_t>{out, in, 1, 1} : std::vector{out, in});
    };

    const Tensor scale = v2_ ? Tensor() : add_layer_scale(name, channels);
    const Affine conv = affine(name.child(".block.0", ".conv_dw"), {channels, 1, 7, 7});
    const Layer normalise = norm(name.child(".block.2", ".norm"), channels);
    const Affine up = linear(name.child(".block.3", ".mlp.fc1"), channels, 4 * channels);
    const GrnWeights grn = v2_ ? add_grn(name.child("", ".mlp.grn"), 4 * channels) : GrnWeights{};
    const Affine down = linear(name.child(".block.5", ".mlp.fc2"), 4 * channels, channels);

    const auto activation = [this, grn](const Tensor& x) {
      return v2_ ? gelu_grn(x, grn.weight, grn.bias, column_backend_for(Kernel::kGeluGrn, x)) : at::gelu(x);
    };
    add([=, this](const Tensor& x) {
      const Tensor mixed =
          convolve(x, for_autocast(conv.weight), {.padding = 3, .groups = channels}, {.bias = for_autocast(conv.bias)});
      const Tensor wide = up(normalise(mixed).permute({0, 2, 3, 1}));      // [N, H, W, 4C]
      const Tensor branch = down(activation(wide)).permute({0, 3, 1, 2});  // [N, C, H, W]
      return add_branch(x, v2_ ? branch : branch * scale, drop_path, is_training());
    });
  }

  bool v2_;
  bool as_encoder_;
};

}  // namespace

Kind<BackboneConfig> convnext(std::string name, const std::string& default_weights, const ConvNeXtLayout& layout) {
  return fixed_backbone(std::move(name), default_weights,
                        [layout](const BackbonePlan& plan) { return std::make_shared<ConvNeXt>(plan, layout); });
}

}  // namespace lockstep
