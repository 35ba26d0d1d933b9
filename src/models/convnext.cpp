#include "models/convnext.h"

#include <numeric>

#include "core/error.h"

namespace lockstep {
namespace {

Tensor channels_to_end(const Tensor& map) { return map.permute({0, 2, 3, 1}); }
Tensor channels_to_front(const Tensor& map) { return map.permute({0, 3, 1, 2}); }

class ConvNeXt : public Backbone {
 public:
  /// The chance of dropping a block's branch rises evenly from 0 to `last_drop`.
  ConvNeXt(const BackbonePlan& plan, std::array<int, 4> depths, double last_drop) : Backbone(plan) {
    add([](const Tensor& x) {
      constexpr int64_t kStride = 32;
      if (std::min(x.size(2), x.size(3)) >= kStride) return x;
      throw InputError("ConvNeXt needs 32 pixels a side, but its input is {} x {}", x.size(3), x.size(2));
    });
    const int blocks = std::accumulate(depths.begin(), depths.end(), 0);
    FeatureInfo info{96, 4};
    add_patches("features.0.0", "stem.0", 3, info.channels, 4);
    add_norm("features.0.1", "stem.1", info.channels);
    for (int stage = 0, block = 0; stage < 4; ++stage) {
      if (stage > 0) {
        const std::string ours = fmt::format("features.{}.", 2 * stage),
                          theirs = fmt::format("stages.{}.downsample.", stage);
        add_norm(ours + "0", theirs + "0", info.channels);
        add_patches(ours + "1", theirs + "1", info.channels, 2 * info.channels, 2);
        info = {2 * info.channels, 2 * info.stride};
      }
      for (int i = 0; i < depths.at(stage); ++i, ++block) {
        add_block(fmt::format("features.{}.{}", 2 * stage + 1, i), fmt::format("stages.{}.blocks.{}", stage, i),
                  info.channels, last_drop * block / (blocks - 1));
      }
      end_stage(info);
    }
  }

  Head add_head(int64_t classes, double dropout) override {
    const Layer last_norm = norm("classifier.0", "head.norm", stages().back().channels);
    const Affine fc = affine("classifier.2", "head.fc", {classes, stages().back().channels});
    return {[=, this](const Tensor& x) { return fc(at::dropout(last_norm(global_mean(x)), dropout, is_training())); },
            "classifier.2"};
  }

 private:
  // `theirs` is timm's name.
  Affine affine(const std::string& ours, const std::string& theirs, at::IntArrayRef shape) {
    alias(ours, theirs);
    return Affine(*this, ours, shape).normal(0.02);
  }

  Layer norm(const std::string& ours, const std::string& theirs, int64_t channels) {
    alias(ours, theirs);
    return layer_norm(*this, ours, channels, 1e-6);
  }

  void add_norm(const std::string& ours, const std::string& theirs, int64_t channels) {
    add([layer = norm(ours, theirs, channels)](const Tensor& x) {
      return channels_to_front(layer(channels_to_end(x)));
    });
  }

  void add_patches(const std::string& ours, const std::string& theirs, int64_t in, int64_t out, int64_t side) {
    const Affine conv = affine(ours, theirs, {out, in, side, side});
    add([=](const Tensor& x) { return at::conv2d(x, conv.weight, conv.bias, side); });
  }

  void add_block(const std::string& ours, const std::string& theirs, int64_t channels, double drop) {
    alias(ours + ".layer_scale", theirs + ".gamma");
    const Tensor scale =
        add_container(*this, ours)->register_parameter("layer_scale", at::full({channels, 1, 1}, 1e-6));
    const Affine conv = affine(ours + ".block.0", theirs + ".conv_dw", {channels, 1, 7, 7});
    const Layer normalise = norm(ours + ".block.2", theirs + ".norm", channels);
    const Affine up = affine(ours + ".block.3", theirs + ".mlp.fc1", {4 * channels, channels});
    const Affine down = affine(ours + ".block.5", theirs + ".mlp.fc2", {channels, 4 * channels});
    add([=, this](const Tensor& x) {
      const Tensor mixed = channels_to_end(at::conv2d(x, conv.weight, conv.bias, 1, 3, 1, channels));
      return add_branch(x, channels_to_front(down(at::gelu(up(normalise(mixed))))) * scale, drop, is_training());
    });
  }
};

}  // namespace

std::shared_ptr<Backbone> convnext_tiny(const BackbonePlan& plan) {
  return std::make_shared<ConvNeXt>(plan, std::array{3, 3, 9, 3}, 0.1);
}

std::shared_ptr<Backbone> convnext_small(const BackbonePlan& plan) {
  return std::make_shared<ConvNeXt>(plan, std::array{3, 3, 27, 3}, 0.4);
}

}  // namespace lockstep
