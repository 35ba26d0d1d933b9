// Reads headerless CSV files of numbers, such as those of the TU and OGB graph datasets.
#pragma once

#include <span>
#include <vector>

#include "formats/file_tree.h"

namespace lockstep {

/// A matrix, and the name of the file that it came from.
struct NumberRows {
  std::string name;
  int64_t rows = 0, columns = 0;
  std::vector<double> values;  ///< Row by row.

  [[nodiscard]] std::span<const double> operator[](int64_t row) const {
    return std::span(values).subspan(row * columns, columns);
  }

  /// Refuses any other shape. `why` says where the number of rows comes from; 0 columns stands for any.
  void require_shape(int64_t wanted_rows, int64_t wanted_columns, const char* why) const;

  /// A value that must be a whole number from `low` to `high`.
  [[nodiscard]] int64_t whole(int64_t row, int64_t column, int64_t low, int64_t high) const;
};

/// Lines of comma-separated numbers with no header, perhaps compressed. An empty cell is NaN. So is an empty line, up
/// to `known_rows`; any others at the end are dropped.
NumberRows read_number_rows(const File& file, int64_t known_rows = 0);

}  // namespace lockstep
