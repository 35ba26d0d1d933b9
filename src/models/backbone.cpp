#include "models/backbone.h"

#include "core/error.h"
#include "models/affnet.h"
#include "models/bit.h"
#include "models/convnext.h"
#include "models/mobile_nets.h"
#include "models/recompute.h"
#include "models/resnet.h"
#include "models/script/own_backbone.h"

namespace lockstep {
namespace {

struct FixedBackboneConfig : BackboneConfig {
  using BackboneConfig::BackboneConfig;

  std::shared_ptr<Backbone> build(const BackbonePlan& plan) override { return builder(plan); }

  std::function<std::shared_ptr<Backbone>(const BackbonePlan&)> builder;
};

}  // namespace

std::vector<Tensor> Backbone::features(Tensor images) const {
  std::vector<Tensor> maps;
  for (size_t next = 0; const size_t end : stage_ends_) {
    while (next < end) images = layers_[next++](images);
    maps.push_back(images);
  }
  return maps;
}

void Backbone::add(Layer layer) {
  if (plan_.recompute) {
    std::vector<Tensor> own = parameters();
    std::erase_if(own, [&](const Tensor& tensor) { return !claimed_.insert(tensor.unsafeGetTensorImpl()).second; });
    layer = [own, plain = std::move(layer)](const Tensor& x) { return recomputed(plain, x, own); };
  }
  layers_.push_back(std::move(layer));
}

void Backbone::check_micro_batch(int64_t samples, int64_t side) const {
  if (samples > 1 || !has_batch_norm() || plan_.frozen_norms || plan_.frozen_stages == 4 ||
      side > stages_.back().stride)
    return;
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
  if (stages_ended_++ < plan_.frozen_stages) {
    for (const Tensor& parameter : parameters()) parameter.set_requires_grad(false);
  }
  stages_.push_back(info);
  stage_ends_.push_back(layers_.size());
}

TensorMap Backbone::translate(const TensorMap& weights) const {
  TensorMap renamed;
  for (const auto& [given, tensor] : weights) {
    std::string name = given.starts_with("resnet.") ? given.substr(given.find('.') + 1) : given;
    for (const size_t length : {name.size(), std::min(name.rfind('.'), name.size())}) {
      if (const auto found = aliases_.find(name.substr(0, length)); found != aliases_.end()) {
        name.replace(0, length, found->second);
        break;
      }
    }
    renamed[name] = tensor;
  }
  return renamed;
}

Kind<BackboneConfig> fixed_backbone(std::string name, const std::string& usual_weights,
                                    const std::function<std::shared_ptr<Backbone>(const BackbonePlan&)>& build) {
  return {std::move(name), [=](const Scope& scope) {
            auto config = std::make_unique<FixedBackboneConfig>(scope, usual_weights);
            config->builder = build;
            return config;
          }};
}

const std::vector<Kind<BackboneConfig>>& backbones() {
  static const std::vector kBackbones{
      resnet("resnet10", "", ResNetBlock::kBasic, {1, 1, 1, 1}),
      resnet("resnet14", "", ResNetBlock::kBasic, {2, 2, 1, 1}),
      resnet("resnet18", "timm/resnet18.a1_in1k", ResNetBlock::kBasic, {2, 2, 2, 2}),
      resnet("resnet34", "timm/resnet34.a1_in1k", ResNetBlock::kBasic, {3, 4, 6, 3}),
      resnet("resnet50", "timm/resnet50.a1_in1k", ResNetBlock::kBottleneck, {3, 4, 6, 3}),
      resnet("resnet101", "timm/resnet101.a1_in1k", ResNetBlock::kBottleneck, {3, 4, 23, 3}),
      convnext("convnext_tiny", "timm/convnext_tiny.fb_in1k", {false, 96, {3, 3, 9, 3}, 0.1}),
      convnext("convnext_small", "timm/convnext_small.fb_in1k", {false, 96, {3, 3, 27, 3}, 0.4}),
      convnext("convnextv2_atto", "timm/convnextv2_atto.fcmae_ft_in1k", {true, 40, {2, 2, 6, 2}}),
      convnext("convnextv2_femto", "timm/convnextv2_femto.fcmae_ft_in1k", {true, 48, {2, 2, 6, 2}}),
      convnext("convnextv2_pico", "timm/convnextv2_pico.fcmae_ft_in1k", {true, 64, {2, 2, 6, 2}}),
      convnext("convnextv2_nano", "timm/convnextv2_nano.fcmae_ft_in22k_in1k", {true, 80, {2, 2, 8, 2}}),
      convnext("convnextv2_tiny", "timm/convnextv2_tiny.fcmae_ft_in22k_in1k", {true, 96, {3, 3, 9, 3}}),
      convnext("convnextv2_base", "timm/convnextv2_base.fcmae_ft_in22k_in1k", {true, 128, {3, 3, 27, 3}}),
      convnext("convnextv2_large", "timm/convnextv2_large.fcmae_ft_in22k_in1k", {true, 192, {3, 3, 27, 3}}),
      convnext("convnextv2_huge", "timm/convnextv2_huge.fcmae_ft_in1k", {true, 352, {3, 3, 27, 3}}),
      fixed_backbone("mobilenet_v2", "timm/mobilenetv2_100.ra_in1k", mobilenet_v2),
      fixed_backbone("mobilenet_v3_small", "timm/mobilenetv3_small_100.lamb_in1k", mobilenet_v3_small),
      fixed_backbone("mobilenet_v3_large", "timm/mobilenetv3_large_100.ra_in1k", mobilenet_v3_large),
      fixed_backbone("efficientnet_b0", "timm/efficientnet_b0.ra_in1k", efficientnet_b0),
      fixed_backbone("efficientnet_b1", "timm/efficientnet_b1.ft_in1k", efficientnet_b1),
      affnet("affnet_et", {2, {32, 48, 64, 104, 144}}),
      affnet("affnet_t", {4, {32, 48, 96, 160, 192}}),
      affnet("affnet", {4, {32, 64, 128, 256, 320}}),
      bit(50, 1),
      bit(50, 3),
      bit(101, 1),
      bit(101, 3),
      bit(152, 2),
      bit(152, 4)};
  return kBackbones;
}

std::unique_ptr<BackboneConfig> read_backbone(const Scope& scope, const std::string& fallback, const char* doc) {
  std::vector<Kind<BackboneConfig>> kinds = backbones();
  kinds.insert(kinds.end(), {backbone_from_file(), backbone_from_timm()});
  const bool from_timm = scope["timm"].given().kind != Value::Kind::kNull;
  const std::string name = read_kind_name(scope, "name", names_of(kinds), from_timm ? "timm" : fallback, doc);
  if (from_timm && name != "timm")
    scope["timm"].complain(fmt::format("give this or a name, not both; {}=null removes the name", scope["name"].key()));
  return read_as(scope, kinds, name);
}

}  // namespace lockstep
