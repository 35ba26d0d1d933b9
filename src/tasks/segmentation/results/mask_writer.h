// What `eval` writes: the predicted mask of each image, put together from its tiles, and a table with a row for each.
#pragma once

#include "task/writer.h"
#include "tasks/segmentation/data/mask_set.h"

namespace lockstep::segmentation {

class MaskWriter : public Writer {
 public:
  /// `tiles` is null for `predict`, which does not use a writer.
  MaskWriter(const MasksConfig& data, std::shared_ptr<const MaskSet> tiles) : data_(data), tiles_(std::move(tiles)) {}

  [[nodiscard]] std::vector<std::string> files() const override { return {kPredictionsTable, "predicted"}; }
  void write(const fs::path& folder, const std::vector<std::string>& names, const TensorMap& rows) const override;

 private:
  /// The classes of a whole source, counted from 1, from these of the `rows`.
  [[nodiscard]] Tensor join_tiles(const masks::Source& source, const std::vector<int64_t>& own,
                                  const TensorMap& rows) const;

  const MasksConfig& data_;
  std::shared_ptr<const MaskSet> tiles_;
};

}  // namespace lockstep::segmentation
