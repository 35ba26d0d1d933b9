#include "data/number_targets.h"

#include <fmt/ranges.h>

#include <cmath>

#include "core/console.h"
#include "core/text.h"
#include "data/table_roles.h"

namespace lockstep {
namespace {

bool starts_with_a_number(const std::string& cell) {
  const size_t first = cell.find_first_not_of("+-<>~ ");
  return first != std::string::npos && std::isdigit(static_cast<unsigned char>(cell[first])) != 0;
}

/// What the filled cells of one column are.
struct CellCounts {
  CellCounts(const Table& table, size_t column) {
    for (const TableRow& row : table.rows) {
      const std::string& cell = row.cells[column];
      if (is_missing(cell)) continue;

      ++filled;
      if (NumberReader::looks_numeric(cell)) {
        ++numbers;
        if (!parse_number<int64_t>(cell)) has_decimals = true;
      } else if (starts_with_a_number(cell)) {
        ++amounts_with_units;
      }
    }
  }

  // Most cells decide, so that a slip of the pen is reported and does not lose the column.
  [[nodiscard]] bool holds_numbers() const { return 2 * numbers > filled; }
  [[nodiscard]] bool holds_amounts() const { return 2 * (numbers + amounts_with_units) > filled; }

  int64_t filled = 0;
  int64_t numbers = 0;
  int64_t amounts_with_units = 0;  ///< Such as "82%" or "12 mm".
  bool has_decimals = false;
};

/// The names of a table's columns, by what they hold.
struct ColumnKinds {
  ColumnKinds(const Table& table, const std::set<size_t>& taken) {
    for (size_t column = 0; column < table.header.size(); ++column) {
      if (taken.contains(column)) continue;
      const std::string& name = table.header[column];
      const CellCounts cells(table, column);

      if (is_identifier(name)) {
        // An identifier has no decimals. "NO" may be a gas.
        if (cells.holds_numbers() && cells.has_decimals) doubtful.push_back(name);
      } else if (cells.filled == 0) {
        blank.push_back(name);
      } else if (cells.holds_numbers()) {
        (counts_rows(table, column) ? row_numbers : numbers).push_back(name);
      } else {
        (cells.holds_amounts() ? doubtful : text).push_back(name);
      }
    }
  }

  std::vector<std::string> numbers;
  std::vector<std::string> doubtful;  ///< They may well be meant, but are not taken unless the user says so.
  std::vector<std::string> row_numbers, text, blank;
};

std::vector<std::string> joined(std::vector<std::string> names, const std::vector<std::string>& more) {
  names.insert(names.end(), more.begin(), more.end());
  return names;
}

std::vector<std::string> find_number_columns(const Table& table, const std::set<size_t>& taken) {
  ColumnKinds columns(table, taken);
  if (columns.numbers.empty()) std::swap(columns.numbers, columns.row_numbers);  // Then it is a target after all.
  if (columns.numbers.empty() && columns.doubtful.empty())
    throw InputError("{} has no column of numbers to predict; it has {}", table.name, list_some(table.header, 12));

  // A sheet that also describes its samples is likely to have numbers that are not targets, such as a dose or a plate.
  if (!columns.doubtful.empty() || (columns.numbers.size() > 1 && !columns.text.empty())) {
    throw InputError("{}: cannot tell which columns to predict; set data.targets to some of {}", table.name,
                     list_some(joined(columns.numbers, columns.doubtful), 12));
  }

  const std::vector<std::string> ignored = joined(joined(columns.row_numbers, columns.text), columns.blank);
  if (!ignored.empty()) warn("{}: ignoring the columns {}; data.targets chooses", table.name, list_some(ignored, 8));
  return columns.numbers;
}

}  // namespace

void NumberTargets::add(const Table& table, const std::set<size_t>& taken, std::vector<Unread>& unread) {
  if (!names_) names_.settle(find_number_columns(table, taken));
  if (names_->empty()) names_.refuse("name at least one column");

  std::vector<size_t> columns;
  for (const std::string& name : *names_) {
    const std::optional<size_t> column = table.find(name);
    if (!column) names_.refuse(fmt::format("{} has no column '{}'; {}", table.name, name, suggest(name, table.header)));
    if (std::ranges::count(table.header, name) > 1)
      throw InputError("{} has two columns called '{}'", table.name, name);
    if (std::ranges::count(columns, *column) > 0) names_.refuse(fmt::format("'{}' is listed twice", name));
    columns.push_back(*column);
  }

  const NumberReader read_number(table, columns);
  for (const TableRow& row : table.rows) {
    for (const size_t column : columns) {
      const std::string& cell = row.cells[column];
      const std::optional<double> number = read_number(cell);
      values_.push_back(number.value_or(NAN));
      if (number || is_missing(cell)) continue;
      unread.push_back({fmt::format("{}:{}", table.name, row.line),
                        fmt::format("'{}' under '{}' is not a number or blank, so that value is unknown", cell,
                                    table.header[column])});
    }
  }
}

bool NumberTargets::has_values_in(const Table& table) const {
  return std::ranges::any_of(*names_, [&](const std::string& name) {
    const std::optional<size_t> column = table.find(name);
    return column && CellCounts(table, *column).filled > 0;
  });
}

Tensor NumberTargets::of(const SampleIds& ids) const {
  std::vector<double> chosen;
  for (const int64_t id : ids) std::ranges::copy(row(id), std::back_inserter(chosen));
  return at::tensor(chosen, at::kDouble).view({std::ssize(ids), std::ssize(*names_)});
}

Tensor NumberTargets::of(const Tensor& ids) const {
  const Tensor on_host = ids.cpu();
  const auto* first = on_host.const_data_ptr<int64_t>();
  return of(SampleIds(first, first + on_host.numel()));
}

std::string NumberTargets::as_text(int64_t id) const { return fmt::format("{}", fmt::join(row(id), " ")); }

}  // namespace lockstep
