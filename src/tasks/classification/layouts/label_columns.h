// Which columns of a table are labels, and what each row says in them.
#pragma once

#include "formats/table.h"
#include "tasks/classification/layouts/layouts.h"

namespace lockstep::classification {

class LabelColumns {
 public:
  /// `taken` are the columns that have another job.
  LabelColumns(const Table& table, const std::set<size_t>& taken, const ImagesConfig& options);

  /// Gives `entry` the row's class, or its marks.
  void read(const TableRow& row, Entry& entry) const;

 private:
  void choose(const std::set<size_t>& taken);
  void read_marks(const TableRow& row, Entry& entry) const;
  [[nodiscard]] bool holds_marks(size_t column) const;
  [[nodiscard]] bool holds_lists(size_t column) const;

  const Table& table_;
  const ImagesConfig& options_;
  std::vector<size_t> columns_;
  std::optional<size_t> no_finding_;
  bool lists_ = false;
  std::shared_ptr<std::vector<std::string>> names_;  // Null if each row has one class.
};

}  // namespace lockstep::classification
