#include "tasks/detection/logs/tables.h"

#include <cmath>
#include <numbers>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "data/split_names.h"
#include "formats/csv.h"
#include "formats/table.h"

namespace lockstep::detection {
namespace {

using Names = std::vector<std::string>;

/// A column's name in lower case, and what the unit at its end multiplies by.
std::pair<std::string, double> name_and_unit(const std::string& heading) {
  static const std::map<std::string, double> kUnits{{"m", 1},         {"metres", 1},
                                                    {"meters", 1},    {"cm", 0.01},
                                                    {"mm", 0.001},    {"in", 0.0254},
                                                    {"inch", 0.0254}, {"inches", 0.0254},
                                                    {"ft", 0.3048},   {"feet", 0.3048},
                                                    {"deg", 1},       {"degrees", 1},
                                                    {"\xC2\xB0", 1},  {"rad", 180 / std::numbers::pi}};
  std::vector<std::string> words = split_words(lowercase(heading), " _-()[]");
  const auto unit = words.size() > 1 ? kUnits.find(words.back()) : kUnits.end();
  if (unit != kUnits.end()) words.pop_back();
  return {fmt::format("{}", fmt::join(words, " ")), unit == kUnits.end() ? 1 : unit->second};
}

/// A table whose columns are found by any of several names.
class NamedColumns {
 public:
  /// The header is the row that has one of the names `key`.
  NamedColumns(const File& file, const Names& key)
      : table_(read_table(file, [&](const std::string& cell) {
          return static_cast<int>(std::ranges::count(key, name_and_unit(cell).first));
        })) {
    for (const TableRow& row : table_.rows) {
      if (row.cells.size() > table_.header.size())
        refuse(row, "it has more cells than the header; if they are decimal commas, separate the cells by semicolons");
    }
  }

  [[nodiscard]] const std::vector<TableRow>& rows() const { return table_.rows; }

  /// The column of the first of `names` that there is. The usual name comes last.
  [[nodiscard]] std::optional<size_t> find(const Names& names) const {
    for (const std::string& name : names) {
      const auto is_it = [&](const std::string& heading) { return name_and_unit(heading).first == name; };
      if (std::ranges::count_if(table_.header, is_it) > 1)
        throw InputError("{} has two columns for '{}'", table_.name, name);
      if (const auto found = std::ranges::find_if(table_.header, is_it); found != table_.header.end())
        return found - table_.header.begin();
    }
    return std::nullopt;
  }

  [[nodiscard]] size_t require(const Names& names) const {
    if (const auto column = find(names)) return *column;
    throw InputError("{} needs a column '{}', but has {}", table_.name, names.back(), list_some(table_.header, 10));
  }

  /// The numbers of these columns, row by row.
  [[nodiscard]] std::vector<std::vector<double>> numbers(const std::vector<size_t>& columns) const {
    const NumberReader read(table_, columns);
    std::vector<std::vector<double>> values;
    for (const TableRow& row : table_.rows) {
      values.emplace_back();
      for (const size_t column : columns) {
        const auto number = read(row.cells[column]);
        if (!number)
          refuse(row, fmt::format("'{}' under {} is not a number", row.cells[column], table_.header[column]));
        values.back().push_back(*number * name_and_unit(table_.header[column]).second);
      }
    }
    return values;
  }

  [[noreturn]] void refuse(const TableRow& row, const std::string& problem) const {
    throw InputError("{}:{}: {}", table_.name, row.line, problem);
  }

 private:
  Table table_;
};

}  // namespace

std::vector<PlanePick> read_picks(const File& file, const std::string& well) {
  const Names depth{"measured depth", "md", "depth"};
  const NamedColumns table(file, depth);
  std::vector<size_t> columns{
      table.require(depth), table.require({"apparent dip", "dip angle", "dip"}),
      table.require({"apparent azimuth", "apparent dip azimuth", "dip azimuth", "dip direction", "azi", "azimuth"})};
  if (const auto score = table.find({"score"})) columns.push_back(*score);
  const auto wells = table.find({"log", "well name", "well"}), classes = table.find({"class", "type", "label"});
  std::vector<PlanePick> picks;
  for (const std::vector<double>& numbers : table.numbers(columns)) {
    const TableRow& row = table.rows()[picks.size()];
    if (std::abs(numbers[1]) > 90) table.refuse(row, fmt::format("a dip of {} is past 90 degrees", numbers[1]));
    if (std::abs(numbers[2]) > 360) table.refuse(row, fmt::format("an azimuth of {} is past 360 degrees", numbers[2]));
    for (const auto& [column, name] : {std::pair(wells, "well"), std::pair(classes, "class")}) {
      if (column && row.cells[*column].empty()) table.refuse(row, fmt::format("it has no {}", name));
    }
    // A negative dip is a positive one to the opposite side.
    const double azimuth = std::fmod(numbers[2] + (numbers[1] < 0 ? 540 : 360), 360);
    picks.push_back({wells ? row.cells[*wells] : well, numbers[0], std::abs(numbers[1]), azimuth,
                     classes ? row.cells[*classes] : "plane", numbers.size() > 3 ? numbers[3] : 1});
  }
  return picks;
}

std::string picks_table(const std::vector<PlanePick>& picks, int scores) {
  const auto row = [&](std::vector<std::string> cells) {
    cells.resize(5 + scores);
    return csv_row(cells);
  };
  std::string table = row({"well", "depth", "dip", "azimuth", "class", "score", "score_std"});
  for (const PlanePick& pick : picks) {
    table += row({pick.well, fmt::to_string(pick.depth), fmt::to_string(pick.dip), fmt::to_string(pick.azimuth),
                  pick.name, fmt::format("{:.7g}", pick.score), fmt::format("{:.7g}", pick.spread)});
  }
  return table;
}

std::vector<WellRow> read_well_rows(const File& file) {
  const Names diameter{"hole diameter", "diameter"};
  const NamedColumns table(file, diameter);
  const size_t names = table.require({"file", "log", "well name", "well"});
  const auto splits = table.find({"split"});
  std::vector<WellRow> wells;
  std::set<std::string> listed;
  for (const auto& numbers : table.numbers(
           {table.require({"top depth", "top"}), table.require({"depth step", "step"}), table.require(diameter)})) {
    const TableRow& row = table.rows()[wells.size()];
    const WellRow well{row.cells[names], numbers[0], numbers[1], numbers[2],
                       splits ? split_named(row.cells[*splits]) : std::nullopt};
    if (!listed.insert(well.name).second) table.refuse(row, fmt::format("'{}' is listed twice", well.name));
    if (splits && !well.split)
      table.refuse(row, fmt::format("the split '{}' is not train, val or test", row.cells[*splits]));
    if (well.diameter < 0.01 || well.diameter > 2)
      table.refuse(
          row,
          fmt::format("a hole is not {} m wide; for another unit, head the column 'diameter (in)' or 'diameter (mm)'",
                      well.diameter));
    if (well.step < 1e-5 || well.step > 0.05)
      table.refuse(
          row, fmt::format(
                   "an image's rows are not {} m apart; for another unit, head the column 'step (in)' or 'step (mm)'",
                   well.step));
    wells.push_back(well);
  }
  return wells;
}

}  // namespace lockstep::detection
