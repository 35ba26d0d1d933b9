#include "models/backbone.h"

#include "core/error.h"
#include "models/affnet.h"
#include "models/bit.h"
#include "models/convnext.h"
#include "models/mobile_nets.h"
#include "models/own/own_backbone.h"
#include "models/recompute.h"
#include "models/resnet.h"

namespace lockstep {
namespace {

/// The config of a backbone that has no options.
struct FixedBackboneConfig : BackboneConfig {
  using BackboneConfig::BackboneConfig;

  std::shared_ptr<Backbone> build(const BackbonePlan& plan) override { return builder(plan); }

  std::function<std::shared_ptr<Backbone>(const BackbonePlan&)> builder;
};

ConvNeXtLayout convnext_v2(int64_t width, std::array<int, 4> depths) {
  return {.v2 = true, .width = width, .depths = depths};
}

}  // namespace

std::vector<Tensor> Backbone::features(Tensor images) const {
  std::vector<Tensor> maps;
  size_t next = 0;
  for (const size_t stage_end : stage_ends_) {
    for (; next < stage_end; ++next) images = layers_[next](images);
    maps.push_back(images);
  }
  return maps;
}

void Backbone::add(Layer layer) {
  if (plan_.recompute) {
    // The layer's own parameters are those that no earlier layer has claimed.
    std::vector<Tensor> own;
    for (const Tensor& parameter : parameters()) {
      const bool is_new = claimed_.insert(parameter.unsafeGetTensorImpl()).second;
      if (is_new) own.push_back(parameter);
    }
    layer = [own, plain = std::move(layer)](const Tensor& x) { return recomputed(plain, x, own); };
  }
  layers_.push_back(std::move(layer));
}

void Backbone::check_micro_batch(int64_t samples, int64_t side) const {
  if (samples > 1 || !has_batch_norm()) return;
  if (plan_.frozen_norms || plan_.frozen_stages == 4) return;
  if (side > stages_.back().stride) return;

  throw InputError(
      "a micro-batch would hold one image, whose last feature map is one pixel, and batch norm cannot train on that; "
      "change train.batch_size, train.micro_batch_size or --ranks");
}

void Backbone::end_stem(FeatureInfo info) {
  if (!plan_.as_encoder) return;

  stages_.push_back(info);
  stage_ends_.push_back(layers_.size());
}

void Backbone::end_stage(FeatureInfo info) {
  if (stages_ended_ < plan_.frozen_stages) {
    for (const Tensor& parameter : parameters()) parameter.set_requires_grad(false);
  }
  ++stages_ended_;

  stages_.push_back(info);
  stage_ends_.push_back(layers_.size());
}

TensorMap Backbone::translate(const TensorMap& weights) const {
  TensorMap renamed;
  for (const auto& [given, tensor] : weights) {
    // Hugging Face's classifier keeps its backbone under "resnet".
    std::string name = given.starts_with("resnet.") ? given.substr(given.find('.') + 1) : given;

    // An alias is either for the tensor itself, or for the module that holds it.
    const std::string module = name.substr(0, name.rfind('.'));
    if (aliases_.contains(name)) {
      name = aliases_.at(name);
    } else if (aliases_.contains(module)) {
      name.replace(0, module.size(), aliases_.at(module));
    }
    renamed[name] = tensor;
  }
  return renamed;
}

Kind<BackboneConfig> fixed_backbone(std::string name, const std::string& default_weights,
                                    const std::function<std::shared_ptr<Backbone>(const BackbonePlan&)>& build) {
  return {std::move(name), [=](const Scope& scope) {
            auto config = std::make_unique<FixedBackboneConfig>(scope, default_weights);
            config->builder = build;
            return config;
          }};
}

// A row gives the name, the pretrained weights on the Hugging Face Hub if there are any, and the layout.
const std::vector<Kind<BackboneConfig>>& backbones() {
  static const std::vector kBackbones{
      resnet("resnet10", "", ResNetBlock::kBasic, {1, 1, 1, 1}),
      resnet("resnet14", "", ResNetBlock::kBasic, {2, 2, 1, 1}),
      resnet("resnet18", "timm/resnet18.a1_in1k", ResNetBlock::kBasic, {2, 2, 2, 2}),
      resnet("resnet34", "timm/resnet34.a1_in1k", ResNetBlock::kBasic, {3, 4, 6, 3}),
      resnet("resnet50", "timm/resnet50.a1_in1k", ResNetBlock::kBottleneck, {3, 4, 6, 3}),
      resnet("resnet101", "timm/resnet101.a1_in1k", ResNetBlock::kBottleneck, {3, 4, 23, 3}),

      convnext("convnext_tiny", "timm/convnext_tiny.fb_in1k",
               {.v2 = false, .width = 96, .depths = {3, 3, 9, 3}, .last_drop = 0.1}),
      convnext("convnext_small", "timm/convnext_small.fb_in1k",
               {.v2 = false, .width = 96, .depths = {3, 3, 27, 3}, .last_drop = 0.4}),
      convnext("convnextv2_atto", "timm/convnextv2_atto.fcmae_ft_in1k", convnext_v2(40, {2, 2, 6, 2})),
      convnext("convnextv2_femto", "timm/convnextv2_femto.fcmae_ft_in1k", convnext_v2(48, {2, 2, 6, 2})),
      convnext("convnextv2_pico", "timm/convnextv2_pico.fcmae_ft_in1k", convnext_v2(64, {2, 2, 6, 2})),
      convnext("convnextv2_nano", "timm/convnextv2_nano.fcmae_ft_in22k_in1k", convnext_v2(80, {2, 2, 8, 2})),
      convnext("convnextv2_tiny", "timm/convnextv2_tiny.fcmae_ft_in22k_in1k", convnext_v2(96, {3, 3, 9, 3})),
      convnext("convnextv2_base", "timm/convnextv2_base.fcmae_ft_in22k_in1k", convnext_v2(128, {3, 3, 27, 3})),
      convnext("convnextv2_large", "timm/convnextv2_large.fcmae_ft_in22k_in1k", convnext_v2(192, {3, 3, 27, 3})),
      convnext("convnextv2_huge", "timm/convnextv2_huge.fcmae_ft_in1k", convnext_v2(352, {3, 3, 27, 3})),

      fixed_backbone("mobilenet_v2", "timm/mobilenetv2_100.ra_in1k", mobilenet_v2),
      fixed_backbone("mobilenet_v3_small", "timm/mobilenetv3_small_100.lamb_in1k", mobilenet_v3_small),
      fixed_backbone("mobilenet_v3_large", "timm/mobilenetv3_large_100.ra_in1k", mobilenet_v3_large),
      fixed_backbone("efficientnet_b0", "timm/efficientnet_b0.ra_in1k", efficientnet_b0),
      fixed_backbone("efficientnet_b1", "timm/efficientnet_b1.ft_in1k", efficientnet_b1),

      affnet("affnet_et", {.expansion = 2, .widths = {32, 48, 64, 104, 144}}),
      affnet("affnet_t", {.expansion = 4, .widths = {32, 48, 96, 160, 192}}),
      affnet("affnet", {.expansion = 4, .widths = {32, 64, 128, 256, 320}}),

      bit(/*layers=*/50, /*factor=*/1),
      bit(/*layers=*/50, /*factor=*/3),
      bit(/*layers=*/101, /*factor=*/1),
      bit(/*layers=*/101, /*factor=*/3),
      bit(/*layers=*/152, /*factor=*/2),
      bit(/*layers=*/152, /*factor=*/4)};
  return kBackbones;
}

std::unique_ptr<BackboneConfig> read_backbone(const Scope& scope, const std::string& fallback, const char* doc) {
  std::vector<Kind<BackboneConfig>> kinds = backbones();
  kinds.insert(kinds.end(), {backbone_from_file(), backbone_from_timm()});

  const bool from_timm = scope["timm"].given().kind != Value::Kind::kNull;
  const std::string name = read_kind_name(scope, "name", names_of(kinds), from_timm ? "timm" : fallback, doc);
  if (from_timm && name != "timm") {
    scope["timm"].complain(fmt::format("give this or a name, not both; {}=null removes the name", scope["name"].key()));
  }
  return read_as(scope, scope["name"], kinds, name);
}

}  // namespace lockstep
