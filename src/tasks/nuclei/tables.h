// What `eval` writes about labelled tiles.
#pragma once

#include "masks/data/tile_set.h"
#include "task/writer.h"

namespace lockstep::nuclei {

/// A table of the counts and areas of the classes in each tile, and the predicted maps as one .npy stack.
class TileWriter : public Writer {
 public:
  TileWriter(const masks::TilesConfig& data, std::shared_ptr<const masks::TileSet> tiles)
      : data_(data), tiles_(std::move(tiles)) {}

  [[nodiscard]] std::vector<std::string> files() const override { return {kPredictionsTable, "predictions.npy"}; }
  void write(const fs::path& folder, const std::vector<std::string>& names, const TensorMap& rows) const override;

 private:
  const masks::TilesConfig& data_;
  std::shared_ptr<const masks::TileSet> tiles_;
};

}  // namespace lockstep::nuclei
