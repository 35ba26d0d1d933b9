// Lays out any task's metrics as tables: for the terminal, for a page, and as CSV files. A table is a JSON list of
// rows, of which the first is the header. A cell is text, a number or null.
#pragma once

#include <string>
#include <vector>

#include "core/json.h"

namespace lockstep {

/// The metrics of a model, and how certain they are.
struct Scores {
  Json metrics;
  Json intervals = Json::object();  ///< Shaped like the metrics, with [low, high] in the place of a value.
  double confidence = 0;

  /// A row for each metric, with its interval and its baseline if there are any.
  [[nodiscard]] Json overall_table() const;

  /// A row for each class, label or target. Null if the metrics have none.
  [[nodiscard]] Json class_table() const;

  /// Sentences that say which class is the positive one, and what the baseline is.
  [[nodiscard]] std::vector<std::string> notes() const;

  /// Both tables and the notes, as lines for the terminal. A long table of classes is only mentioned.
  [[nodiscard]] std::vector<std::string> in_words() const;

  /// The same as figures of a `Page`.
  [[nodiscard]] Json figures() const;

  /// The table of scores.csv: a row for all classes together, one for the baseline, and one for each class. Each metric
  /// has a column, and if it has intervals the columns NAME_low and NAME_high.
  [[nodiscard]] Json whole_table() const;
};

/// The lines of a table, with its columns aligned.
std::vector<std::string> table_in_words(const Json& table);

/// The text of a CSV file. Numbers keep all their digits.
std::string table_as_csv(const Json& table);

}  // namespace lockstep
