#include "formats/table.h"

#include <csv.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <regex>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "formats/archive.h"

namespace lockstep {
namespace {

constexpr size_t kMostTitleRows = 50, kMostColumns = 10'000;

std::string trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\xC2\xA0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return std::string(text);
}

/// Splits text into rows through libcsv, a line at a time so that each knows its number.
class RowSplitter {
 public:
  explicit RowSplitter(char separator) {
    csv_init(&parser_, 0);
    csv_set_delim(&parser_, separator);
    csv_set_space_func(&parser_, [](unsigned char c) { return static_cast<int>(c == ' '); });
  }
  RowSplitter(const RowSplitter&) = delete;
  RowSplitter& operator=(const RowSplitter&) = delete;
  ~RowSplitter() { csv_free(&parser_); }

  std::vector<TableRow> split(std::string_view text, size_t most_rows) {
    for (int64_t line = 1; !text.empty() && rows_.size() < most_rows; ++line) {
      const size_t end = std::min(text.find_first_of("\r\n"), text.size());
      const size_t length = std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
      if (!within_row_) open_.line = line;
      within_row_ = within_row_ || text.substr(0, end).find_first_not_of(' ') != std::string_view::npos;
      csv_parse(&parser_, text.data(), length, take_cell, end_row, this);
      text.remove_prefix(length);
      if (text.empty() && within_row_) csv_parse(&parser_, "\n", 1, take_cell, end_row, this);
    }
    return std::move(rows_);
  }

  /// The line of a row whose quote was never closed.
  [[nodiscard]] std::optional<int64_t> unclosed() const {
    return within_row_ ? std::optional(open_.line) : std::nullopt;
  }

 private:
  static void take_cell(void* text, size_t size, void* self) {
    static_cast<RowSplitter*>(self)->open_.cells.push_back(trimmed({static_cast<const char*>(text), size}));
  }

  static void end_row(int, void* handle) {
    RowSplitter& self = *static_cast<RowSplitter*>(handle);
    TableRow row = std::exchange(self.open_, {});
    self.within_row_ = false;
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (!row.cells.empty()) self.rows_.push_back(std::move(row));
  }

  csv_parser parser_{};
  TableRow open_{};
  bool within_row_ = false;
  std::vector<TableRow> rows_;
};

struct HeaderPlace {
  char separator = ',';
  size_t row = 0;
};

HeaderPlace find_header(std::string_view text, const HeaderTest& test) {
  HeaderPlace best;
  std::tuple<bool, int64_t, int> best_fit{};
  for (const char separator : {',', ';', '\t', '|'}) {
    const std::vector<TableRow> rows = RowSplitter(separator).split(text, kMostTitleRows);
    for (size_t row = 0; row < rows.size(); ++row) {
      int fit = 0;
      for (const std::string& cell : rows[row].cells) fit = std::max(fit, test(cell));
      const std::tuple here(fit > 0, std::ssize(rows[row].cells) - std::ranges::count(rows[row].cells, ""), fit);
      if (here > best_fit) std::tie(best, best_fit) = std::pair(HeaderPlace{separator, row}, here);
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
  const auto [separator, header] = find_header(text, test);
  const std::vector<TableRow> top = RowSplitter(separator).split(text, header + 1);
  if (const size_t columns = top.empty() ? 0 : top.back().cells.size(); columns > kMostColumns)
    throw InputError("{} has {}, and the limit is {}; a table has a row for each sample", file.name,
                     counted(static_cast<int64_t>(columns), "column"), fmt::group_digits(kMostColumns));

  RowSplitter splitter(separator);
  Table table{file.name, separator, {}, splitter.split(text, SIZE_MAX)};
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
  const char usual_mark = table.separator == ';' ? ',' : '.';
  std::map<char, std::string> first_seen;
  bool surely_decimal = false;
  for (const TableRow& row : table.rows) {
    for (const size_t column : columns) {
      const std::string& cell = row.cells[column];
      const size_t mark = cell.find_first_of(",.");
      if (mark == std::string::npos || !looks_numeric(cell)) continue;
      if (!first_seen.contains(cell[mark])) first_seen[cell[mark]] = fmt::format("'{}' on line {}", cell, row.line);
      surely_decimal = surely_decimal || cell[mark] == usual_mark || !std::regex_match(cell, kMayBeThousands);
    }
  }
  if (first_seen.size() > 1) {
    throw InputError("{} has both {} and {}; use one decimal mark, and none for thousands", table.name, first_seen[','],
                     first_seen['.']);
  }
  if (!first_seen.empty() && !surely_decimal) {
    throw InputError("{}: {} may mark decimals or thousands; write decimals with '{}', and thousands with no mark",
                     table.name, first_seen.begin()->second, usual_mark);
  }
  decimal_comma_ = first_seen.contains(',');
}

std::optional<double> NumberReader::operator()(const std::string& cell) const {
  return parse_decimal(cell, decimal_comma_);
}

bool NumberReader::looks_numeric(const std::string& cell) { return parse_decimal(cell, true).has_value(); }

}  // namespace lockstep
