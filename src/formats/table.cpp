#include "formats/table.h"

#include <csv.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <regex>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "formats/archive.h"

namespace lockstep {
namespace {

constexpr size_t kMostTitleRows = 50;
constexpr size_t kMostColumns = 10'000;

/// `text` without the spaces, tabs and no-break spaces around it.
std::string trimmed(std::string_view text) {
  constexpr std::array<std::string_view, 3> kSpaces{" ", "\t", "\xC2\xA0"};
  while (true) {
    const size_t size_before = text.size();
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
    if (text.size() == size_before) return std::string(text);
  }
}

/// Splits text into rows through libcsv, a line at a time so that each knows its number.
class RowSplitter {
 public:
  explicit RowSplitter(char separator) {
    csv_init(&parser_, /*options=*/0);
    csv_set_delim(&parser_, separator);
    csv_set_space_func(&parser_, [](unsigned char c) { return static_cast<int>(c == ' '); });
  }
  RowSplitter(const RowSplitter&) = delete;
  RowSplitter& operator=(const RowSplitter&) = delete;
  ~RowSplitter() { csv_free(&parser_); }

  std::vector<TableRow> split(std::string_view text, size_t most_rows) {
    for (int64_t line = 1; !text.empty() && rows_.size() < most_rows; ++line) {
      const size_t end = std::min(text.find_first_of("\r\n"), text.size());
      const size_t line_break = text.substr(end).starts_with("\r\n") ? 2 : 1;
      const size_t length = std::min(text.size(), end + line_break);

      // A quoted cell may hold line breaks, so a row can go on from an earlier line.
      if (!within_row_) open_.line = line;
      const bool is_blank = text.substr(0, end).find_first_not_of(' ') == std::string_view::npos;
      if (!is_blank) within_row_ = true;

      parse(text.substr(0, length));
      text.remove_prefix(length);
      if (text.empty() && within_row_) parse("\n");  // The last line may lack its line break.
    }
    return std::move(rows_);
  }

  /// The line of a row whose quote was never closed.
  [[nodiscard]] std::optional<int64_t> unclosed() const {
    return within_row_ ? std::optional(open_.line) : std::nullopt;
  }

 private:
  void parse(std::string_view text) { csv_parse(&parser_, text.data(), text.size(), take_cell, end_row, this); }

  static void take_cell(void* text, size_t size, void* self) {
    static_cast<RowSplitter*>(self)->open_.cells.push_back(trimmed({static_cast<const char*>(text), size}));
  }

  static void end_row(int, void* handle) {
    RowSplitter& self = *static_cast<RowSplitter*>(handle);
    TableRow row = std::move(self.open_);
    self.open_ = {};
    self.within_row_ = false;

    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (!row.cells.empty()) self.rows_.push_back(std::move(row));
  }

  csv_parser parser_{};
  TableRow open_{};  ///< The row that is being read.
  bool within_row_ = false;
  std::vector<TableRow> rows_;
};

struct HeaderPlace {
  char separator = ',';
  size_t row = 0;
};

/// How much a row looks like the header. Of two rows, the first member that differs decides.
struct HeaderScore {
  bool passes_test = false;
  int64_t filled_cells = 0;
  int best_fit = 0;

  auto operator<=>(const HeaderScore&) const = default;
};

HeaderScore score_as_header(const std::vector<std::string>& cells, const HeaderTest& test) {
  int best_fit = 0;
  for (const std::string& cell : cells) best_fit = std::max(best_fit, test(cell));
  return {.passes_test = best_fit > 0,
          .filled_cells = std::ssize(cells) - std::ranges::count(cells, ""),
          .best_fit = best_fit};
}

/// Tries each separator on the first rows.
HeaderPlace find_header(std::string_view text, const HeaderTest& test) {
  HeaderPlace best;
  HeaderScore best_score;
  for (const char separator : {',', ';', '\t', '|'}) {
    const std::vector<TableRow> rows = RowSplitter(separator).split(text, kMostTitleRows);
    for (size_t row = 0; row < rows.size(); ++row) {
      const HeaderScore score = score_as_header(rows[row].cells, test);
      if (score > best_score) {
        best = {.separator = separator, .row = row};
        best_score = score;
      }
    }
  }
  return best;
}

std::optional<double> parse_decimal(std::string cell, bool decimal_comma) {
  constexpr std::string_view kMinusSign = "\xE2\x88\x92";
  if (cell.starts_with(kMinusSign)) cell.replace(0, kMinusSign.size(), "-");
  if (decimal_comma) std::ranges::replace(cell, ',', '.');

  const auto number = parse_number<double>(cell);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

}  // namespace

std::optional<size_t> Table::find(const std::string& column) const {
  auto found = std::ranges::find(header, column);
  if (found == header.end()) found = std::ranges::find(header, lowercase(column), lowercase);
  if (found == header.end()) found = std::ranges::find(header, "'" + column);  // As `csv_row` writes "-logS".
  return found == header.end() ? std::nullopt : std::optional<size_t>(found - header.begin());
}

Table read_table(const File& file, const HeaderTest& test) {
  const std::string bytes = read_uncompressed(file);
  const std::string_view text = without_byte_order_mark(bytes);
  if (text.find('\0') != std::string_view::npos) {
    throw InputError("{} is not UTF-8 text; if it is a workbook or UTF-16, save it as CSV UTF-8", file.name);
  }

  // The width is checked before the whole file is split, which would take long for one of very many columns.
  const auto [separator, header] = find_header(text, test);
  const std::vector<TableRow> top = RowSplitter(separator).split(text, /*most_rows=*/header + 1);
  if (const size_t columns = top.empty() ? 0 : top.back().cells.size(); columns > kMostColumns)
    throw InputError("{} has {}, and the limit is {}; a table has a row for each sample", file.name,
                     counted(static_cast<int64_t>(columns), "column"), fmt::group_digits(kMostColumns));

  RowSplitter splitter(separator);
  Table table{.name = file.name, .separator = separator, .rows = splitter.split(text, /*most_rows=*/SIZE_MAX)};
  if (const auto line = splitter.unclosed()) throw InputError("{}:{}: a quote here is never closed", file.name, *line);
  if (table.rows.size() < header + 2) throw InputError("{} needs a header and at least one row below it", file.name);

  table.header = table.rows[header].cells;
  table.rows.erase(table.rows.begin(), table.rows.begin() + static_cast<ptrdiff_t>(header) + 1);
  for (TableRow& row : table.rows) row.cells.resize(std::max(row.cells.size(), table.header.size()));
  return table;
}

bool is_missing(const std::string& cell) {
  static const std::set<std::string> kWords{"", "na", "n/a", "#n/a", "<na>", "nan", "null"};
  return cell.size() <= 4 && kWords.contains(lowercase(cell));
}

NumberReader::NumberReader(const Table& table, const std::vector<size_t>& columns) {
  static const std::regex kMayBeThousands(R"([-+]?[1-9]\d{0,2}[.,]\d{3})");
  const char default_mark = table.separator == ';' ? ',' : '.';

  std::map<char, std::string> first_seen;  // For each of the two marks, the first number that has it.
  bool surely_decimal = false;
  for (const TableRow& row : table.rows) {
    for (const size_t column : columns) {
      const std::string& cell = row.cells[column];
      const size_t mark = cell.find_first_of(",.");
      if (mark == std::string::npos || !looks_numeric(cell)) continue;

      if (!first_seen.contains(cell[mark])) first_seen[cell[mark]] = fmt::format("'{}' on line {}", cell, row.line);
      surely_decimal = surely_decimal || cell[mark] == default_mark || !std::regex_match(cell, kMayBeThousands);
    }
  }

  if (first_seen.size() > 1) {
    throw InputError("{} has both {} and {}; use one decimal mark, and none for thousands", table.name, first_seen[','],
                     first_seen['.']);
  }
  if (!first_seen.empty() && !surely_decimal) {
    throw InputError("{}: {} may mark decimals or thousands; write decimals with '{}', and thousands with no mark",
                     table.name, first_seen.begin()->second, default_mark);
  }
  decimal_comma_ = first_seen.contains(',');
}

std::optional<double> NumberReader::operator()(const std::string& cell) const {
  return parse_decimal(cell, decimal_comma_);
}

bool NumberReader::looks_numeric(const std::string& cell) {
  return parse_decimal(cell, /*decimal_comma=*/true).has_value();
}

}  // namespace lockstep
