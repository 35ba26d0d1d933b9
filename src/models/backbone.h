// Backbones: the image networks that every image task builds on. Each gives feature maps at several strides, and can
// add the classifier that it was published with. backbone.cpp has the registry.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "core/config/section.h"
#include "models/conv_norm.h"

namespace lockstep {

struct FeatureInfo {
  int64_t channels, stride;
};

/// What the task asks of its backbone.
struct BackbonePlan {
  bool small_images = false;  ///< Keep more of their resolution, where the network has a way to.
  bool frozen_norms = false;
  int64_t frozen_stages = 0;        ///< The stem counts as part of the first.
  bool as_encoder = false;          ///< Of a U-Net: `features` begins with the map at stride 2, if there is one.
  std::optional<double> last_drop;  ///< For networks that drop branches, in place of their own chance.
  bool recompute = false;           ///< Keep only each block's input for the backward pass.
  // For networks that come with their head, or take only some sizes:
  int64_t classes = 0;  ///< 0 if no head will be added.
  double dropout = 0;
  std::vector<std::array<int64_t, 2>> sizes;  ///< Heights and widths, if they are few. The first is that of evaluation.

  int64_t channels = 3;  ///< Of the images.
};

/// A chain of layers in four stages, under its reference's weight names. A subclass builds the chain in its
/// constructor.
class Backbone : public torch::nn::Module {
 public:
  /// [N, channels, H, W] to one feature map for each of `stages`.
  [[nodiscard]] virtual std::vector<Tensor> features(Tensor images) const;

  [[nodiscard]] const std::vector<FeatureInfo>& stages() const { return stages_; }

  /// Refuses a micro-batch of images with this longer side, if batch norm cannot train on it.
  void check_micro_batch(int64_t samples, int64_t side) const;

  [[nodiscard]] virtual bool has_batch_norm() const { return true; }

  /// Whether the parameter with this name is a table of positions or tokens, and not the weight of a layer.
  [[nodiscard]] virtual bool is_embedding(const std::string& /*name*/) const { return false; }

  // `Model` (task/model.h) says what these two mean.
  [[nodiscard]] virtual bool can_share_norms() const { return true; }
  [[nodiscard]] virtual bool takes_channels_last() const { return true; }

  struct Head {
    Layer logits;      ///< From the last feature map.
    std::string name;  ///< Of the linear layer with a row per class.
  };

  /// Adds the classifier that this network was published with.
  virtual Head add_head(int64_t classes, double dropout) = 0;

  /// `weights` with timm's and Hugging Face's names changed to this network's.
  [[nodiscard]] virtual TensorMap translate(const TensorMap& weights) const;

 protected:
  explicit Backbone(BackbonePlan plan) : plan_(std::move(plan)) {}

  [[nodiscard]] int64_t input_channels() const { return plan_.channels; }

  /// Appends a layer, whose parameters are those registered since the last one.
  void add(Layer layer);
  void end_stage(FeatureInfo info);
  void end_stem(FeatureInfo info);
  [[nodiscard]] bool norms_are_frozen() const { return plan_.frozen_norms || stages_ended_ < plan_.frozen_stages; }

  /// Notes that another library calls the module or tensor `ours` by the name `theirs`.
  void alias(const std::string& ours, const std::string& theirs) { aliases_[theirs] = ours; }

 private:
  BackbonePlan plan_;
  std::vector<Layer> layers_;
  std::set<const void*> claimed_;  // The parameters of those layers.
  int64_t stages_ended_ = 0;
  std::vector<size_t> stage_ends_;
  std::vector<FeatureInfo> stages_;
  std::map<std::string, std::string> aliases_;
};

struct BackboneConfig : KindSection {
  BackboneConfig(const Scope& scope, std::string default_weights)
      : KindSection(scope), default_weights_(std::move(default_weights)) {}

  /// Settles the options that must suit these pretrained weights.
  virtual void adopt(const TensorMap& /*weights*/) {}

  /// Settles the options that depend on the plan, and draws the weights from the CPU generator.
  virtual std::shared_ptr<Backbone> build(const BackbonePlan& plan) = 0;

  /// The name on the Hugging Face Hub that `model.pretrained: true` stands for; empty if there is none.
  [[nodiscard]] virtual std::string default_weights() const { return default_weights_; }

 private:
  std::string default_weights_;
};

/// The registry's row for a backbone with no options.
Kind<BackboneConfig> fixed_backbone(std::string name, const std::string& default_weights,
                                    const std::function<std::shared_ptr<Backbone>(const BackbonePlan&)>& build);

/// Every built-in backbone, by name.
const std::vector<Kind<BackboneConfig>>& backbones();

/// Reads a section that names one of those, a user's file or a timm model.
std::unique_ptr<BackboneConfig> read_backbone(const Scope& scope, const std::string& fallback, const char* doc);

}  // namespace lockstep
