// The columns of a table that say how its rows are split and grouped. Every reader of labelled tables asks here.
#pragma once

#include "data/data_request.h"
#include "data/dataset.h"
#include "formats/table.h"

namespace lockstep {

class TableRoles {
 public:
  TableRoles() = default;

  /// With `may_be_pattern`, a `data.group` that is no column may be meant for the paths.
  TableRoles(const Table& table, const DataRequest& request, bool may_be_pattern);

  /// Empty if there is no such column, or the data is not split. Throws the cause if the cell names no split.
  [[nodiscard]] std::optional<Split> split_of(const TableRow& row) const;

  std::optional<size_t> split, group;

 private:
  void find_split(const Table& table, const DataConfig& config, bool legacy);

  bool splits_matter_ = false;    // They do not in other data for a trained model.
  std::optional<Split> flagged_;  // If the column is a flag such as `is_valid`: the split of the rows that have it.
};

/// The column called `name`. If there is none, `option` is refused.
size_t require_column(const Table& table, const std::string& name, const Scope& option);

}  // namespace lockstep
