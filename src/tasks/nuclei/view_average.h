// Test-time augmentation: the network's probabilities, averaged over turned and restained views of a tile.
#pragma once

#include "data/data_request.h"
#include "kernels/recolour.h"
#include "masks/config.h"
#include "masks/ensemble.h"

namespace lockstep::nuclei {

class ViewAverage {
 public:
  /// With 0 `views` there is one plain pass.
  ViewAverage(int64_t views, const masks::TilesConfig& data, const DataRequest& request)
      : views_(views), has_stains_(data.intensity.is_8_bit()), seed_(request.seed), stains_(request.device) {}

  /// [N, H, W, 3 + 1 + classes] on the host, from images in 0..1. It is the mean over the views of the softmax of the
  /// network's output. `plain` is that output for the images as they are, if it is at hand.
  [[nodiscard]] Tensor probabilities(const Tensor& images, const masks::Network& network,
                                     const Tensor& plain = {}) const;

 private:
  [[nodiscard]] Tensor probabilities_of_view(int64_t view, const Tensor& images, const masks::Network& network) const;

  int64_t views_;
  bool has_stains_;  // Only ordinary 8-bit pictures are restained.
  int64_t seed_;
  Stains stains_;
};

}  // namespace lockstep::nuclei
