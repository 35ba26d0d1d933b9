// Image trunks that any head fits.
#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <vector>

#include "core/config/section.h"
#include "core/tensor_map.h"

namespace lockstep {

struct FeatureInfo {
  int64_t channels, stride;
};

struct Backbone : torch::nn::Module {
  /// [N, 3, H, W] to one feature map for each of `stages`.
  virtual std::vector<Tensor> features(Tensor images) = 0;

  std::vector<FeatureInfo> stages;
};

struct BackboneConfig : KindSection {
  using KindSection::KindSection;

  /// Settles the options that depend on the side of the images, and draws the weights from the CPU generator.
  virtual std::shared_ptr<Backbone> build(int64_t image_size) = 0;
};

/// Every backbone, by name.
const std::vector<Kind<BackboneConfig>>& backbones();

}  // namespace lockstep
