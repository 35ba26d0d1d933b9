// The true objects of a batch, as tensors of a fixed shape.
#pragma once

#include "core/tensor_map.h"

namespace lockstep::detection {

/// The objects of N images, each padded to T.
struct Targets {
  explicit Targets(const TensorMap& batch)
      : labels(batch.at("labels")), places(batch.at("places")), counts(batch.at("counts")) {}

  Tensor labels;  ///< [N, T]
  Tensor places;  ///< [N, T, K]. The padding must be boxes with an area.
  Tensor counts;  ///< [N]
};

}  // namespace lockstep::detection
