// Test-time augmentation and ensembles: the network's probabilities, averaged over turned and restained views of a
// tile, and over several models.
#pragma once

#include "data/data_request.h"
#include "kernels/recolour.h"
#include "task/model.h"

namespace lockstep::nuclei {

class ViewAverage {
 public:
  /// With 0 `views` there is one plain pass.
  ViewAverage(int64_t views, const DataRequest& request)
      : views_(views), seed_(request.seed), stains_(request.device) {}

  /// [N, H, W, 3 + 1 + classes] on the host, from images in 0..1. It is the mean over the views of the softmax of the
  /// members' mean output. `plain` is that output for the images as they are, if it is at hand.
  [[nodiscard]] Tensor probabilities(const Tensor& images, const std::vector<const Model*>& members,
                                     const Tensor& plain = {}) const;

 private:
  [[nodiscard]] Tensor probabilities_of_view(int64_t view, const Tensor& images,
                                             const std::vector<const Model*>& members) const;

  int64_t views_, seed_;
  Stains stains_;
};

}  // namespace lockstep::nuclei
