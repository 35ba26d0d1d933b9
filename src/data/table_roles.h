// Finds the columns of a table that say how its rows are split and grouped. All readers of labelled tables share it.
#pragma once

#include "data/data_request.h"
#include "data/dataset.h"
#include "formats/table.h"

namespace lockstep {

/// The split column and the group column of one table, as the config names them or else as they are detected.
class TableRoles {
 public:
  TableRoles() = default;

  /// With `may_be_pattern`, a `data.group` that is not a column may be a regular expression for the samples' paths.
  TableRoles(const Table& table, const DataRequest& request, bool may_be_pattern);

  /// The split of a row. Empty if there is no split column or the data is not split. Throws if the cell names no split.
  [[nodiscard]] std::optional<Split> split_of(const TableRow& row) const;

  std::optional<size_t> split, group;  ///< Indices of the columns.

 private:
  void find_split(const Table& table, const DataConfig& config, bool legacy);
  void detect_split(const Table& table);

  bool splits_matter_ = false;    // False in other data for a trained model, which is used as a whole.
  std::optional<Split> flagged_;  // If the column is a flag such as `is_valid`: the split of the rows that have it.
};

/// Returns the index of the column called `name`. If there is none, throws an error that blames `option`.
size_t require_column(const Table& table, const std::string& name, const Scope& option);

/// Whether a column is named like one that only identifies the rows, such as "id", "Sample ID" or "index". The nameless
/// column in which pandas saves its index is one too.
bool is_identifier(const std::string& header);

/// Whether a column just numbers the rows, from 0 or from 1.
bool counts_rows(const Table& table, size_t column);

}  // namespace lockstep
