// Class activation maps, by Grad-CAM (Selvaraju et al., 2017). Each channel of a feature map is weighted by the mean
// gradient of an output with respect to it, and the map is the positive part of their sum.
#pragma once

#include "models/backbone.h"
#include "task/model.h"

namespace lockstep {

/// The map of the largest output for `image` [1, C, H, W]. It uses the last feature map that has at least 2 x 2 cells.
/// In a vision transformer, that is the last set of patch tokens on which the output depends.
std::optional<ActivationMap> grad_cam(const Backbone& backbone, const Backbone::Head& head, const Tensor& image,
                                      const std::vector<std::string>& output_names);

}  // namespace lockstep
