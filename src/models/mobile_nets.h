// Networks of inverted residual blocks, in torchvision's form and under its weight names: MobileNet v2 (Sandler et al.,
// 2018), MobileNet v3 (Howard et al., 2019) and EfficientNet (Tan and Le, 2019).
#pragma once

#include "models/backbone.h"

namespace lockstep {

std::shared_ptr<Backbone> mobilenet_v2(const BackbonePlan& plan);
std::shared_ptr<Backbone> mobilenet_v3_small(const BackbonePlan& plan);
std::shared_ptr<Backbone> mobilenet_v3_large(const BackbonePlan& plan);
std::shared_ptr<Backbone> efficientnet_b0(const BackbonePlan& plan);
std::shared_ptr<Backbone> efficientnet_b1(const BackbonePlan& plan);

}  // namespace lockstep
