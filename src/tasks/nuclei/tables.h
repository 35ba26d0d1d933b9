// What `eval` writes about labelled tiles.
#pragma once

#include "masks/config.h"
#include "task/writer.h"

namespace lockstep::nuclei {

/// A table of the counts and areas of the classes in each tile, and the predicted maps as one .npy stack.
class TileWriter : public Writer {
 public:
  explicit TileWriter(const masks::TilesConfig& data) : data_(data) {}

  [[nodiscard]] std::vector<std::string> files() const override { return {kPredictionsTable, "predictions.npy"}; }
  void write(const fs::path& folder, const std::vector<std::string>& names, const TensorMap& rows) const override;

 private:
  const masks::TilesConfig& data_;
};

}  // namespace lockstep::nuclei
