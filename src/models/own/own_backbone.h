// Backbones that are not built in: a user's own file, or a model from the timm package.
#pragma once

#include "models/backbone.h"
#include "models/own/module.h"

namespace lockstep {

/// Wraps a user's module, which is either a whole classifier or a network that returns feature maps.
std::shared_ptr<Backbone> own_backbone(std::shared_ptr<OwnModule> module, const BackbonePlan& plan);

/// These return the registry's rows for a file from `lockstep.save_model`, and for a timm model that is exported on
/// first use.
Kind<BackboneConfig> backbone_from_file();
Kind<BackboneConfig> backbone_from_timm();

}  // namespace lockstep
