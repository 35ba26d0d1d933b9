// `predict` for nuclei. An input may be a whole slide, so each is read and written a region at a time (tiling.h).
#pragma once

#include "tasks/nuclei/predict/input_set.h"
#include "tasks/nuclei/view_average.h"

namespace lockstep::nuclei {

class InputPredictor : public StreamingPredictor {
 public:
  InputPredictor(const Config& config, const InputSet& inputs, const DataRequest& request)
      : config_(config), inputs_(inputs), device_(request.device), average_(config.views.views, request) {}

  [[nodiscard]] Destination destination(int64_t id) const override { return inputs_.destination(id); }
  [[nodiscard]] TensorMap predict(int64_t id, const std::vector<Member>& ensemble,
                                  const fs::path& folder) const override;
  void write_index(const fs::path& folder, const std::vector<std::string>& names,
                   const std::vector<std::string>& results, const TensorMap& rows) const override;

 private:
  const Config& config_;
  const InputSet& inputs_;
  at::Device device_;
  ViewAverage average_;
};

}  // namespace lockstep::nuclei
