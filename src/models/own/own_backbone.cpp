#include "models/own/own_backbone.h"

#include <cmath>

namespace lockstep {
namespace {

/// Returns a form of a weight's name that is the same in a timm model and in its feature extractor. Those flatten the
/// names of their layers with underscores, or put them under "model".
std::string loose_name(std::string name) {
  std::ranges::replace(name, '_', '.');
  return name.starts_with("model.") ? name.substr(name.find('.') + 1) : name;
}

/// Resizes a ViT's position embeddings to `tokens` entries. Their shape is [1, prefix tokens + a square grid, C], and
/// only the grid is resized. They are returned as they are if `tokens` leaves no square grid.
Tensor resized_positions(const Tensor& given, int64_t tokens) {
  const auto side = static_cast<int64_t>(std::sqrt(given.size(1)));
  const int64_t prefix = given.size(1) - side * side;
  const auto new_side = static_cast<int64_t>(std::sqrt(tokens));
  if (new_side * new_side + prefix != tokens) return given;

  const Tensor grid =
      given.slice(/*dim=*/1, /*start=*/prefix).to(at::kFloat).unflatten(1, {side, side}).permute({0, 3, 1, 2});
  const Tensor resized = at::_upsample_bicubic2d_aa(grid, {new_side, new_side}, /*align_corners=*/false);
  return at::cat({given.slice(/*dim=*/1, /*start=*/0, /*end=*/prefix), resized.flatten(2).transpose(1, 2)}, /*dim=*/1);
}

/// Wraps a user's module. One with the role "classifier" has no stages, and its only map is its logits.
class OwnBackbone : public Backbone {
 public:
  OwnBackbone(std::shared_ptr<OwnModule> module, const BackbonePlan& plan)
      : Backbone({.frozen_norms = plan.frozen_norms || plan.frozen_stages == 4}), module_(std::move(module)) {
    if (plan.recompute) module_->refuse("cannot be recomputed; leave model.recompute out");
    if (const int64_t taken = module_->facts().value("image_channels", 3); taken != plan.channels) {
      module_->refuse(fmt::format(
          "was saved for images of {} channels, but these come with {}; save it with an example of [N, {}, H, W]",
          taken, plan.channels, plan.channels));
    }

    module_->lend_state(*this);
    for (const Json& map : module_->facts().at("maps")) {
      end_stage({.channels = map.at("channels"), .stride = map.at("stride")});
    }
    freeze(plan);
    check_image_sizes(plan);
  }

  [[nodiscard]] std::vector<Tensor> features(Tensor images) const override {
    return module_->run({images}, is_training());
  }

  [[nodiscard]] bool has_batch_norm() const override { return !stages().empty() && !can_share_norms(); }
  [[nodiscard]] bool is_embedding(const std::string& name) const override {
    return module_->role_of(name).is_embedding;
  }
  [[nodiscard]] bool can_share_norms() const override { return module_->facts().at("norms").empty(); }
  [[nodiscard]] bool takes_channels_last() const override { return module_->facts().at("channels_last"); }

  Head add_head(int64_t classes, double dropout) override {
    if (module_->is("backbone")) {
      const Affine linear(*this, "lockstep_head", {classes, stages().back().channels});
      const Layer logits = [=, this](const Tensor& map) {
        return linear(at::dropout(global_mean(map), dropout, is_training()));
      };
      return {.logits = logits, .name = "lockstep_head"};
    }

    if (const int64_t outputs = module_->facts().at("outputs"); outputs != classes) {
      module_->refuse(fmt::format("has {} outputs, but the data has {} classes", outputs, classes));
    }

    // Only a timm model has a recipe, and the dropout is built into it.
    if (dropout > 0 && !module_->facts().contains("recipe")) {
      module_->refuse("has its own head, so model.dropout would have no effect; put the dropout in the module");
    }
    return {.logits = [](const Tensor& logits) { return logits; }, .name = module_->facts().at("head")};
  }

  [[nodiscard]] TensorMap translate(const TensorMap& weights) const override {
    std::map<std::string, std::string> ours;
    for (const std::string name : module_->facts().at("state")) ours[loose_name(name)] = name;

    const auto own = named_parameters();
    TensorMap renamed;
    for (const auto& [given, tensor] : weights) {
      const std::string name = ours.contains(loose_name(given)) ? ours[loose_name(given)] : given;
      const bool resize = name.ends_with("pos_embed") && own.contains(name) && tensor.dim() == 3 &&
                          own[name].dim() == 3 && own[name].size(1) != tensor.size(1);
      renamed[name] = resize ? resized_positions(tensor, own[name].size(1)) : tensor;
    }
    return renamed;
  }

 private:
  /// Tries the module on each image size of the run that it was not saved for.
  void check_image_sizes(const BackbonePlan& plan) const {
    const bool meets_any_size = plan.sizes.empty() && !plan.as_encoder;
    if (meets_any_size && module_->facts().value("needs_sides_of_32", false)) {
      module_->refuse(
          "branches on an image's size in too many ways, so it takes only sides that are multiples of 32, and a "
          "detector's are not");
    }

    const at::NoGradGuard no_grad;
    for (const auto& size : plan.sizes) {
      if (Json(size) == module_->facts().at("size")) continue;

      const Tensor image = at::zeros({1, plan.channels, size[0], size[1]});
      try {
        module_->run({image}, /*training=*/false);
      } catch (const InputError& error) {
        throw InputError("{}\nIt was saved for images of {}; set data.image_size to that", error.what(),
                         to_text(module_->facts().at("size")));
      }
    }
  }

  /// Whether a parameter lies in the frozen stages. The first k stages are all that the feature maps up to a stride of
  /// 2^(k + 1) depend on. All four stages are everything but the head.
  [[nodiscard]] bool is_in_frozen_stage(const std::string& name, int64_t frozen_stages) const {
    const Json& facts = module_->facts();
    if (frozen_stages == 0) return false;
    if (frozen_stages == 4) return !name.starts_with(facts.value("head", "") + ".");

    const int64_t last_frozen_stride = int64_t{2} << frozen_stages;
    return facts.at("first_strides").value(name, INT64_MAX) <= last_frozen_stride;
  }

  void freeze(const BackbonePlan& plan) {
    if (module_->is("classifier") && plan.frozen_stages != 0 && plan.frozen_stages != 4) {
      module_->refuse("shows no stages, so model.frozen_stages must be 0, or 4 for all but its last layer");
    }

    std::set<std::string> frozen_norms;
    for (const std::string norm : module_->facts().at("norms")) {
      if (!plan.frozen_norms && !is_in_frozen_stage(norm + ".weight", plan.frozen_stages)) continue;
      module_->keep_in_eval(norm);
      frozen_norms.insert(norm);
    }

    for (const auto& entry : named_parameters()) {
      const std::string& name = entry.key();
      const std::string layer = name.substr(0, name.rfind('.'));
      if (is_in_frozen_stage(name, plan.frozen_stages) || frozen_norms.contains(layer)) {
        entry.value().set_requires_grad(false);
      }
    }
  }

  std::shared_ptr<OwnModule> module_;
};

struct BackboneFileConfig : BackboneConfig {
  explicit BackboneFileConfig(const Scope& scope) : BackboneConfig(scope, "") {}

  std::shared_ptr<Backbone> build(const BackbonePlan& plan) override {
    std::vector<std::string> roles{"backbone"};
    if (plan.classes > 0) roles.emplace_back("classifier");
    const std::shared_ptr<OwnModule> module = file.open(roles);
    weights.record(*module);
    return own_backbone(module, plan);
  }

  ModuleFile file{scope()};
  TiedWeights weights{scope()};
};

}  // namespace

std::shared_ptr<Backbone> own_backbone(std::shared_ptr<OwnModule> module, const BackbonePlan& plan) {
  return std::make_shared<OwnBackbone>(std::move(module), plan);
}

Kind<BackboneConfig> backbone_from_file() { return Kind<BackboneConfig>::of<BackboneFileConfig>(kModuleChoice); }

}  // namespace lockstep
