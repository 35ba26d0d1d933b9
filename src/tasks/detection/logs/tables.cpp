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

/// A column's heading, such as "Depth (ft)", taken apart.
struct Heading {
  std::string name;  ///< In lower case, without the unit.
  double scale;      ///< What converts the column's numbers to metres or degrees.
};

Heading parse_heading(const std::string& heading) {
  static const std::map<std::string, double> kUnits{{"m", 1},         {"metres", 1},
                                                    {"meters", 1},    {"cm", 0.01},
                                                    {"mm", 0.001},    {"in", 0.0254},
                                                    {"inch", 0.0254}, {"inches", 0.0254},
                                                    {"ft", 0.3048},   {"feet", 0.3048},
                                                    {"deg", 1},       {"degrees", 1},
                                                    {"\xC2\xB0", 1},  {"rad", 180 / std::numbers::pi}};

  std::vector<std::string> words = split_words(lowercase(heading), " _-()[]");
  double scale = 1;
  if (words.size() > 1 && kUnits.contains(words.back())) {
    scale = kUnits.at(words.back());
    words.pop_back();
  }
  return {.name = fmt::format("{}", fmt::join(words, " ")), .scale = scale};
}

/// A table whose columns are found by any of several names.
class NamedColumns {
 public:
  /// The header is the row that has one of the names in `key`.
  NamedColumns(const File& file, const Names& key)
      : table_(read_table(file, [&](const std::string& cell) {
          return static_cast<int>(std::ranges::count(key, parse_heading(cell).name));
        })) {
    for (const TableRow& row : table_.rows) {
      if (row.cells.size() > table_.header.size()) {
        refuse(row, "it has more cells than the header; if they are decimal commas, separate the cells by semicolons");
      }
    }
  }

  [[nodiscard]] const std::vector<TableRow>& rows() const { return table_.rows; }

  /// Returns the column of the first of `names` that the table has.
  [[nodiscard]] std::optional<size_t> find(const Names& names) const {
    for (const std::string& name : names) {
      const auto is_it = [&](const std::string& heading) { return parse_heading(heading).name == name; };
      if (std::ranges::count_if(table_.header, is_it) > 1) {
        throw InputError("{} has two columns for '{}'", table_.name, name);
      }

      const auto found = std::ranges::find_if(table_.header, is_it);
      if (found != table_.header.end()) return found - table_.header.begin();
    }
    return std::nullopt;
  }

  /// Like `find`, but throws if there is no such column. The message asks for the last of `names`.
  [[nodiscard]] size_t require(const Names& names) const {
    if (const auto column = find(names)) return *column;
    throw InputError("{} needs a column '{}', but has {}", table_.name, names.back(), list_some(table_.header, 10));
  }

  /// Returns the numbers in these columns, row by row, in metres and degrees.
  [[nodiscard]] std::vector<std::vector<double>> numbers(const std::vector<size_t>& columns) const {
    const NumberReader read(table_, columns);
    std::vector<std::vector<double>> values;
    for (const TableRow& row : table_.rows) {
      values.emplace_back();
      for (const size_t column : columns) {
        const auto number = read(row.cells[column]);
        if (!number) {
          refuse(row, fmt::format("'{}' under {} is not a number", row.cells[column], table_.header[column]));
        }
        values.back().push_back(*number * parse_heading(table_.header[column]).scale);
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

/// Throws if a well's sizes are so far from any real one's that they must be in another unit.
void check_well_units(const NamedColumns& table, const TableRow& row, const WellRow& well) {
  if (well.diameter < 0.01 || well.diameter > 2) {
    table.refuse(
        row,
        fmt::format("a hole is not {} m wide; for another unit, head the column 'diameter (in)' or 'diameter (mm)'",
                    well.diameter));
  }
  if (well.step < 1e-5 || well.step > 0.05) {
    table.refuse(
        row,
        fmt::format("an image's rows are not {} m apart; for another unit, head the column 'step (in)' or 'step (mm)'",
                    well.step));
  }
}

}  // namespace

std::vector<PlanePick> read_picks(const File& file, const std::string& well) {
  const Names depth{"measured depth", "md", "depth"};
  const NamedColumns table(file, depth);
  std::vector<size_t> columns{
      table.require(depth), table.require({"apparent dip", "dip angle", "dip"}),
      table.require({"apparent azimuth", "apparent dip azimuth", "dip azimuth", "dip direction", "azi", "azimuth"})};
  if (const auto score = table.find({"score"})) columns.push_back(*score);
  const auto wells = table.find({"log", "well name", "well"});
  const auto classes = table.find({"class", "type", "label"});

  std::vector<PlanePick> picks;
  for (const std::vector<double>& numbers : table.numbers(columns)) {
    const TableRow& row = table.rows()[picks.size()];
    const double dip = numbers[1];
    const double azimuth = numbers[2];
    if (std::abs(dip) > 90) table.refuse(row, fmt::format("a dip of {} is past 90 degrees", dip));
    if (std::abs(azimuth) > 360) table.refuse(row, fmt::format("an azimuth of {} is past 360 degrees", azimuth));
    if (wells && row.cells[*wells].empty()) table.refuse(row, "it has no well");
    if (classes && row.cells[*classes].empty()) table.refuse(row, "it has no class");

    // A negative dip is a positive one to the opposite side. The full turn makes a negative azimuth positive.
    const double turn = dip < 0 ? 360 + 180 : 360;
    picks.push_back({.well = wells ? row.cells[*wells] : well,
                     .depth = numbers[0],
                     .dip = std::abs(dip),
                     .azimuth = std::fmod(azimuth + turn, 360),
                     .name = classes ? row.cells[*classes] : "plane",
                     .score = numbers.size() > 3 ? numbers[3] : 1});
  }
  return picks;
}

std::string picks_table(const std::vector<PlanePick>& picks, ScoreColumns scores) {
  const auto row = [&](std::vector<std::string> cells) {
    if (scores != ScoreColumns::kScoreAndSpread) cells.pop_back();
    if (scores == ScoreColumns::kNone) cells.pop_back();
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
  const std::vector<size_t> columns{table.require({"top depth", "top"}), table.require({"depth step", "step"}),
                                    table.require(diameter)};

  std::vector<WellRow> wells;
  std::set<std::string> listed;
  for (const auto& numbers : table.numbers(columns)) {
    const TableRow& row = table.rows()[wells.size()];
    const WellRow well{.name = row.cells[names],
                       .top = numbers[0],
                       .step = numbers[1],
                       .diameter = numbers[2],
                       .split = splits ? split_named(row.cells[*splits]) : std::nullopt};

    if (!listed.insert(well.name).second) table.refuse(row, fmt::format("'{}' is listed twice", well.name));
    if (splits && !well.split) {
      table.refuse(row, fmt::format("the split '{}' is not train, val or test", row.cells[*splits]));
    }
    check_well_units(table, row, well);
    wells.push_back(well);
  }
  return wells;
}

}  // namespace lockstep::detection
