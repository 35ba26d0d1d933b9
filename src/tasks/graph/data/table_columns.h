// Finds which columns of a table of molecules hold the SMILES, the targets, the split and the groups.
#pragma once

#include "data/table_roles.h"
#include "formats/table.h"
#include "tasks/graph/data/source.h"

namespace lockstep::graph {

/// Scores how surely a heading names the column of SMILES, from 0 (not at all) to 4 (the config names it).
int smiles_fit(const std::string& header, const DataOptions& options);

struct TableColumns {
  /// Without `target_names`, the targets are guessed from the columns' contents.
  TableColumns(const Table& table, const std::optional<std::vector<std::string>>& target_names, const Reading& reading);

  std::optional<size_t> smiles;  ///< Only a table that `lockstep score` reads may lack it.
  TableRoles roles;
  std::vector<size_t> relations;  ///< Columns that say whether a value is exact or a bound.
  std::vector<size_t> targets;
  std::vector<size_t> passed_on;  ///< All but the targets. They are copied into the table of predictions.
};

/// Whether a cell of a column of relations makes its row's value a bound, as `'>'` does.
bool is_bound(const std::string& relation);

}  // namespace lockstep::graph
