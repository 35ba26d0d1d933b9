// `predict` for segmentation: the mask, GeoJSON for QuPath, and overlays.
#pragma once

#include "masks/predict/tiled_predictor.h"
#include "tasks/segmentation/config.h"

namespace lockstep::segmentation {

class Predictor : public masks::TiledPredictor {
 public:
  Predictor(const Config& config, const masks::InputSet& inputs, const DataRequest& request)
      : TiledPredictor(inputs, ".segmentation", "parts", config.data.foreground_classes()),
        config_(config),
        request_(request) {}

 protected:
  [[nodiscard]] ClassTotals write_results(int64_t id, const masks::Ensemble& ensemble,
                                          const fs::path& folder) const override;

 private:
  const Config& config_;
  DataRequest request_;
};

}  // namespace lockstep::segmentation
