#include "models/backbone.h"

#include "models/resnet.h"

namespace lockstep {

const std::vector<Kind<BackboneConfig>>& backbones() {
  static const std::vector kBackbones{resnet("resnet10", ResNetBlock::kBasic, {1, 1, 1, 1}),
                                      resnet("resnet14", ResNetBlock::kBasic, {2, 2, 1, 1}),
                                      resnet("resnet18", ResNetBlock::kBasic, {2, 2, 2, 2}),
                                      resnet("resnet34", ResNetBlock::kBasic, {3, 4, 6, 3}),
                                      resnet("resnet50", ResNetBlock::kBottleneck, {3, 4, 6, 3}),
                                      resnet("resnet101", ResNetBlock::kBottleneck, {3, 4, 23, 3})};
  return kBackbones;
}

}  // namespace lockstep
