// Reads CSV and TSV tables as people and spreadsheets save them: with titles, any separator and either decimal mark.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/file_tree.h"

namespace lockstep {

struct TableRow {
  int64_t line;                    ///< Where it starts, from 1.
  std::vector<std::string> cells;  ///< Without surrounding spaces.
};

struct Table {
  std::string name;
  char separator = ',';
  std::vector<std::string> header;
  std::vector<TableRow> rows;  ///< Blank ones are left out. None is shorter than the header; a longer one is a mistake.

  /// The column of this name; if there is none, of this name in another case.
  [[nodiscard]] std::optional<size_t> find(const std::string& column) const;
};

/// How well a cell fits as the name of the column that the table must have; 0 for not at all.
using HeaderTest = std::function<int(const std::string&)>;

/// Reads text, perhaps compressed, separated by commas, semicolons, tabs or bars. The header is the widest of the first
/// rows that pass `test`, and what stands above it is a title. If none passes, it is the widest of them all.
Table read_table(const File& file, const HeaderTest& test);

/// Whether a cell is empty or says so: NA, NaN, null and the like.
bool is_missing(const std::string& cell);

/// Reads the numbers of one table. Whether a comma is a decimal mark is decided from all of them together.
class NumberReader {
 public:
  /// Refuses numbers that could be read in two ways.
  NumberReader(const Table& table, const std::vector<size_t>& columns);

  /// Empty unless the cell is a finite number.
  std::optional<double> operator()(const std::string& cell) const;

  /// Whether the cell is a finite number with either decimal mark. This tells numbers from text.
  static bool looks_numeric(const std::string& cell);

 private:
  bool decimal_comma_ = false;
};

}  // namespace lockstep
