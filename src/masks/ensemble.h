// One U-Net or several, as a function of a batch of images.
#pragma once

#include "task/writer.h"

namespace lockstep::masks {

using Ensemble = std::vector<StreamingPredictor::Member>;

/// From images [N, C, H, W], with black at 0 and white at 1, to the network's output.
using Network = std::function<Tensor(const Tensor& images)>;

Network network_of(const Model& model);

/// The mean of the members' outputs, on images that are scaled for the first. The members must outlive the result.
Network network_of(const Ensemble& ensemble);

}  // namespace lockstep::masks
