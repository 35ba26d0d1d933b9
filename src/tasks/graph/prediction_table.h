// The predictions.csv of the graph task. It has the columns of the input, then the predictions, and then any problem.
#pragma once

#include "task/writer.h"
#include "tasks/graph/data/graph_set.h"

namespace lockstep::graph {

class PredictionTable : public Writer {
 public:
  PredictionTable(const DataOptions& options, const GraphSet& graphs) : options_(options), graphs_(graphs) {}

  void write(const fs::path& folder, const std::vector<std::string>& names, const TensorMap& rows) const override;

 private:
  const DataOptions& options_;
  const GraphSet& graphs_;
};

}  // namespace lockstep::graph
