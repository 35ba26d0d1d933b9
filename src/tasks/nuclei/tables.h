// The tables that `eval` and `predict` write, with the number of nuclei of each class in each sample.
#pragma once

#include "task/writer.h"

namespace lockstep::nuclei {

/// The header of such a table.
std::vector<std::string> count_columns(const std::vector<std::string>& classes);

/// One of its rows. `counts` has the number of all nuclei, and then that of each class.
std::vector<std::string> count_cells(const std::string& name, const Tensor& counts);

/// The results on labelled tiles: that table, and the predicted maps as one .npy stack.
class TileWriter : public Writer {
 public:
  explicit TileWriter(std::vector<std::string> classes) : classes_(std::move(classes)) {}

  [[nodiscard]] std::vector<std::string> files() const override { return {kPredictionsTable, "predictions.npy"}; }
  void write(const fs::path& folder, const std::vector<std::string>& names, const TensorMap& rows) const override;

 private:
  std::vector<std::string> classes_;
};

}  // namespace lockstep::nuclei
