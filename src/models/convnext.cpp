#include "models/convnext.h"

#include <numeric>

#include "core/error.h"
#include "kernels/convolution.h"
#include "kernels/gelu_grn.h"

namespace lockstep {
namespace {

constexpr double kConvNeXtEpsilon = 1e-6;

/// One module in each library.
struct ConvNeXtName {
  std::string torchvision, timm;

  [[nodiscard]] ConvNeXtName operator()(const char* in_torchvision, const char* in_timm) const {
    return {torchvision + in_torchvision, timm + in_timm};
  }
};

class ConvNeXt : public Backbone {
 public:
  ConvNeXt(const BackbonePlan& plan, const ConvNeXtLayout& layout)
      : Backbone(plan), v2_(layout.v2), as_encoder_(plan.as_encoder) {
    add([](const Tensor& x) {
      constexpr int64_t kStride = 32;
      if (std::min(x.size(2), x.size(3)) >= kStride) return x;
      throw InputError("ConvNeXt needs 32 pixels a side, but its input is {} x {}", x.size(3), x.size(2));
    });
    const int blocks = std::accumulate(layout.depths.begin(), layout.depths.end(), 0);
    const double last_drop = plan.last_drop.value_or(layout.last_drop);
    FeatureInfo info{layout.width, 4};
    add_patches({"features.0.0", "stem.0"}, 3, info.channels, 4);
    add(norm({"features.0.1", "stem.1"}, info.channels));
    for (int stage = 0, block = 0; stage < 4; ++stage) {
      if (stage > 0) {
        const ConvNeXtName name{fmt::format("features.{}", 2 * stage), fmt::format("stages.{}.downsample", stage)};
        add(norm(name(".0", ".0"), info.channels));
        add_patches(name(".1", ".1"), info.channels, 2 * info.channels, 2);
        info = {2 * info.channels, 2 * info.stride};
      }
      for (int i = 0; i < layout.depths.at(stage); ++i, ++block) {
        add_block({fmt::format("features.{}.{}", 2 * stage + 1, i), fmt::format("stages.{}.blocks.{}", stage, i)},
                  info.channels, layout.width < 96, last_drop * block / (blocks - 1));
      }
      end_stage(info);
    }
  }

  Head add_head(int64_t classes, double dropout) override {
    const ConvNeXtName name{"classifier.2", "head.fc"};
    const Layer last_norm = norm({"classifier.0", "head.norm"}, stages().back().channels);
    const Affine fc = affine(name, {classes, stages().back().channels});
    return {[=, this](const Tensor& x) {
              return fc(at::dropout(last_norm(at::adaptive_avg_pool2d(x, {1, 1})).flatten(1), dropout, is_training()));
            },
            path_of(name)};
  }

  [[nodiscard]] bool has_batch_norm() const override { return false; }

 private:
  /// As an encoder, timm's network writes `stem_0` and `stages_0`.
  std::string path_of(const ConvNeXtName& name) {
    std::string flat = name.timm;
    if (flat.starts_with("st")) flat[flat.find('.')] = '_';
    const std::string& in_timm = as_encoder_ ? flat : name.timm;
    std::string ours = v2_ ? in_timm : name.torchvision;
    for (const std::string& theirs : {name.timm, flat}) alias(ours, theirs);
    return ours;
  }

  Affine affine(const ConvNeXtName& name, at::IntArrayRef shape) {
    return Affine(*this, path_of(name), shape).normal(0.02);
  }

  std::pair<Tensor, Tensor> add_grn(const ConvNeXtName& name, int64_t channels) {
    const auto module = add_container(*this, path_of(name));
    return {module->register_parameter("weight", at::zeros(channels)),
            module->register_parameter("bias", at::zeros(channels))};
  }

  Layer norm(const ConvNeXtName& name, int64_t channels) {
    return std::bind_front(&LayerNorm::over_channels, layer_norm(*this, path_of(name), channels, kConvNeXtEpsilon));
  }

  void add_patches(const ConvNeXtName& name, int64_t in, int64_t out, int64_t side) {
    const Affine conv = affine(name, {out, in, side, side});
    add([=](const Tensor& x) {
      return convolve(x, for_autocast(conv.weight), {.stride = side}, {for_autocast(conv.bias)});
    });
  }

  /// The smallest networks store their linear layers as 1 x 1 convolutions.
  void add_block(const ConvNeXtName& name, int64_t channels, bool as_convolutions, double drop) {
    const auto linear = [&](const ConvNeXtName& part, int64_t in, int64_t out) {
      return affine(part, as_convolutions ? std::vector<int64_t>{out, in, 1, 1} : std::vector{out, in});
    };
    Tensor scale;
    if (!v2_) {
      path_of(name(".layer_scale", ".gamma"));
      scale =
          add_container(*this, name.torchvision)->register_parameter("layer_scale", at::full({channels, 1, 1}, 1e-6));
    }
    const Affine conv = affine(name(".block.0", ".conv_dw"), {channels, 1, 7, 7});
    const Layer normalise = norm(name(".block.2", ".norm"), channels);
    const Affine up = linear(name(".block.3", ".mlp.fc1"), channels, 4 * channels);
    const auto grn = v2_ ? add_grn(name("", ".mlp.grn"), 4 * channels) : std::pair<Tensor, Tensor>();
    const Affine down = linear(name(".block.5", ".mlp.fc2"), 4 * channels, channels);
    add([=, this](const Tensor& x) {
      const Tensor mixed =
          convolve(x, for_autocast(conv.weight), {.padding = 3, .groups = channels}, {for_autocast(conv.bias)});
      const Tensor wide = up(normalise(mixed).permute({0, 2, 3, 1}));
      const Tensor branch =
          down(v2_ ? gelu_grn(wide, grn.first, grn.second, column_backend_for(Kernel::kGeluGrn, wide)) : at::gelu(wide))
              .permute({0, 3, 1, 2});
      return add_branch(x, v2_ ? branch : branch * scale, drop, is_training());
    });
  }

  bool v2_, as_encoder_;
};

}  // namespace

Kind<BackboneConfig> convnext(std::string name, const std::string& usual_weights, const ConvNeXtLayout& layout) {
  return fixed_backbone(std::move(name), usual_weights,
                        [layout](const BackbonePlan& plan) { return std::make_shared<ConvNeXt>(plan, layout); });
}

}  // namespace lockstep
