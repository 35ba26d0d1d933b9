// `predict` for nuclei: a table of their measurements, GeoJSON for QuPath, the instance map and overlays.
#pragma once

#include "masks/predict/tiled_predictor.h"
#include "tasks/nuclei/config.h"
#include "tasks/nuclei/view_average.h"

namespace lockstep::nuclei {

class Predictor : public masks::TiledPredictor {
 public:
  Predictor(const Config& config, const masks::InputSet& inputs, const DataRequest& request)
      : TiledPredictor(inputs, ".nuclei", "nuclei", *config.data.classes),
        config_(config),
        request_(request),
        average_(config.views.views, config.data, request) {}

 protected:
  [[nodiscard]] ClassTotals write_results(int64_t id, const masks::Ensemble& ensemble,
                                          const fs::path& folder) const override;

 private:
  const Config& config_;
  DataRequest request_;
  ViewAverage average_;
};

}  // namespace lockstep::nuclei
