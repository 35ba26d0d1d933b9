#pragma once

#include "tasks/graph/data/source.h"

namespace lockstep::graph {

/// predictions.csv: a row a record, with the input's own columns and then `rows`' "output" and any "spread".
std::string prediction_table(const DataOptions& options, const std::vector<std::string>& names,
                             const std::vector<const Record*>& records, const TensorMap& rows);

}  // namespace lockstep::graph
