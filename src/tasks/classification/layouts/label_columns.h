// Finds the columns of a table that are labels, and reads each row's labels from them. They may be one column of
// classes, one column of lists of labels, or one column of marks (1, 0, -1 or blank) per label.
#pragma once

#include "formats/table.h"
#include "tasks/classification/layouts/layouts.h"

namespace lockstep::classification {

class LabelColumns {
 public:
  /// `taken` are the columns that have another job.
  LabelColumns(const Table& table, const std::set<size_t>& taken, const Root& root);

  [[nodiscard]] bool found() const { return !columns_.empty(); }

  /// The column that would have been the labels, had it not been blank from top to bottom.
  [[nodiscard]] const std::string& blank_column() const { return blank_column_; }

  /// Decides for all the tables of one set together whether an image has one class or several labels.
  static void settle(const std::vector<LabelColumns*>& tables, const ImagesConfig& options);

  /// Gives `entry` the row's class, or its marks.
  void read(const TableRow& row, Entry& entry) const;

 private:
  void choose_columns(const std::set<size_t>& taken);
  static void name_labels(const std::vector<LabelColumns*>& tables, const std::set<std::string>& cells,
                          const std::string& separator);
  void name_columns();
  void read_class(const TableRow& row, Entry& entry) const;
  void read_list(const TableRow& row, Entry& entry) const;
  void read_marks(const TableRow& row, Entry& entry) const;
  [[nodiscard]] bool holds_marks(size_t column) const;
  [[nodiscard]] bool holds_names() const { return columns_.size() == 1 && !holds_marks(columns_[0]); }
  [[nodiscard]] bool has_gaps() const;

  const Table& table_;
  const Root& root_;
  std::string blank_column_;
  std::vector<size_t> columns_;
  std::optional<size_t> no_finding_;                 // The column "No Finding", if there is one.
  std::string separator_;                            // Empty unless the labels are one column of lists.
  std::shared_ptr<std::vector<std::string>> names_;  // Null if each row has one class.
};

}  // namespace lockstep::classification
