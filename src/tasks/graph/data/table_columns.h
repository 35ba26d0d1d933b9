// Which column of a table is what.
#pragma once

#include "data/table_roles.h"
#include "formats/table.h"
#include "tasks/graph/data/source.h"

namespace lockstep::graph {

/// How surely a header names the column of SMILES; 0 for not at all.
int smiles_fit(const std::string& header, const DataOptions& options);

struct TableColumns {
  /// Without `target_names`, tells the targets from their values.
  TableColumns(const Table& table, const std::optional<std::vector<std::string>>& target_names, const Reading& reading);

  std::optional<size_t> smiles;  ///< Only a table that is scored against may lack it.
  TableRoles roles;
  std::vector<size_t> relations;  ///< Columns that say whether a value is exact or a bound.
  std::vector<size_t> targets, passed_on;
};

/// Whether a cell of a column of relations makes its row's value a bound, as `'>'` does.
bool is_bound(const std::string& relation);

}  // namespace lockstep::graph
