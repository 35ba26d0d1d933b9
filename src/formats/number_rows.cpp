#include "formats/number_rows.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "formats/archive.h"

namespace lockstep {
namespace {

/// Removes and returns what comes before `separator`, without the spaces and quotes around it.
std::string_view take_until(std::string_view& text, char separator) {
  constexpr const char* kPadding = " \t\r\"";
  std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), piece.size() + 1));

  piece.remove_prefix(std::min(piece.size(), piece.find_first_not_of(kPadding)));
  return piece.substr(0, piece.find_last_not_of(kPadding) + 1);
}

bool is_only_space(std::string_view text) { return text.find_first_not_of(" \t\r\n") == std::string_view::npos; }

}  // namespace

void NumberRows::require_shape(int64_t wanted_rows, int64_t wanted_columns, const char* why) const {
  if (rows != wanted_rows)
    throw InputError("{} has {}, but there are {} {}", name, counted(rows, "line"), wanted_rows, why);
  if (rows > 0 && wanted_columns > 0 && columns != wanted_columns)
    throw InputError("{} has {} per line, and should have {}", name, counted(columns, "number"), wanted_columns);
}

int64_t NumberRows::whole(int64_t row, int64_t column, int64_t low, int64_t high) const {
  const double value = (*this)[row][column];
  if (value != std::floor(value) || value < static_cast<double>(low) || value > static_cast<double>(high))
    throw InputError("{}:{}: {} should be a whole number from {} to {}", name, row + 1, value, low, high);
  return std::llround(value);
}

NumberRows read_number_rows(const File& file, int64_t known_rows) {
  const std::string bytes = read_uncompressed(file);
  std::string_view text = without_byte_order_mark(bytes);

  NumberRows table{.name = file.name};
  while (!text.empty()) {
    if (table.rows >= known_rows && is_only_space(text)) break;
    std::string_view line = take_until(text, '\n');
    ++table.rows;

    const int64_t columns = std::ranges::count(line, ',') + 1;
    if (table.rows == 1) table.columns = columns;
    if (columns != table.columns) {
      throw InputError("{}:{}: this line has {}, and the first has {}", file.name, table.rows,
                       counted(columns, "value"), table.columns);
    }

    for (int64_t column = 0; column < columns; ++column) {
      const std::string_view cell = take_until(line, ',');
      const auto number = cell.empty() ? std::nan("") : parse_number<double>(cell);
      if (!number || std::isinf(*number)) throw InputError("{}:{}: '{}' is not a number", file.name, table.rows, cell);
      table.values.push_back(*number);
    }
  }
  return table;
}

}  // namespace lockstep
