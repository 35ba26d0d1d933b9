#include "report/score_tables.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "formats/csv.h"

namespace lockstep {
namespace {

/// JSON stores NaN as null.
bool is_figure(const Json& value) { return value.is_number() || value.is_null(); }

/// The entry `key` of an object, or an empty object.
const Json& part_of(const Json& object, const std::string& key) {
  static const Json kNone = Json::object();
  return object.contains(key) ? object.at(key) : kNone;
}

/// "class", "label" or "target": what the metrics are broken down by.
std::string kind_of_parts(const Json& metrics) {
  for (const std::string kind : {"label", "target"}) {
    if (metrics.contains("by_" + kind)) return kind;
  }
  return "class";
}

/// Adds the names of the figures among `metrics` that `names` does not have yet.
void add_figure_names(const Json& metrics, std::vector<std::string>& names) {
  for (const auto& [name, value] : metrics.items()) {
    if (is_figure(value) && std::ranges::count(names, name) == 0) names.push_back(name);
  }
}

std::string cell_in_words(const Json& cell) {
  if (cell.is_string()) return cell;
  if (cell.is_number_integer()) return to_text(cell);
  return std::isnan(number_or_nan(cell)) ? "-" : fmt::format("{:#.4g}", cell.get<double>());
}

/// Among five classes or fewer, every answer is in the top five.
bool says_nothing(const std::string& name, const Json& metrics) {
  return name == "top5_accuracy" && metrics.contains("by_class") && metrics.at("by_class").size() <= 5;
}

}  // namespace

Json Scores::overall_table() const {
  const Json& baseline = part_of(metrics, "baseline");
  Json header = Json::array({"metric", "value"});
  if (!intervals.empty()) header.push_back(fmt::format("{:g}% interval", 100 * confidence));
  if (!baseline.empty()) header.push_back("baseline");

  Json table = Json::array({header});
  for (const auto& [name, value] : metrics.items()) {
    if (!is_figure(value) || says_nothing(name, metrics)) continue;

    Json row = Json::array({name, value});
    if (const Json& ends = part_of(intervals, name); !intervals.empty())
      row.push_back(ends.empty() ? Json() : Json(cell_in_words(ends[0]) + " to " + cell_in_words(ends[1])));
    if (!baseline.empty()) row.push_back(baseline.value(name, Json()));
    table.push_back(row);
  }
  return table;
}

Json Scores::class_table() const {
  const std::string kind = kind_of_parts(metrics);
  const Json& parts = part_of(metrics, "by_" + kind);
  if (parts.empty()) return {};

  std::vector<std::string> names;
  for (const Json& own : parts) add_figure_names(own, names);

  Json table = Json::array({Json::array({kind})});
  for (const std::string& name : names) table[0].push_back(name);
  for (const auto& [part, own] : parts.items()) {
    Json row = Json::array({part});
    for (const std::string& name : names) row.push_back(own.value(name, Json()));
    table.push_back(row);
  }
  return table;
}

std::vector<std::string> Scores::notes() const {
  std::vector<std::string> lines;
  if (metrics.contains("positive_class"))
    lines.push_back(fmt::format("The positive class is {}.", text_of(metrics.at("positive_class"))));
  if (const Json& baseline = part_of(metrics, "baseline"); baseline.contains("predicts"))
    lines.push_back(fmt::format("The baseline always predicts {}.", text_of(baseline.at("predicts"))));
  return lines;
}

std::vector<std::string> Scores::in_words() const {
  constexpr size_t kMostRows = 20, kMostColumns = 9;
  std::vector<std::string> lines = table_in_words(overall_table());
  std::ranges::copy(notes(), std::back_inserter(lines));

  Json table = class_table();
  if (table.is_null()) return lines;
  const std::string kind = kind_of_parts(metrics);
  if (table.size() > 1 + kMostRows) {
    lines.push_back(fmt::format("`lockstep eval --out DIR` writes the scores of each {} to scores.csv.", kind));
    return lines;
  }

  for (Json& row : table) row.get_ref<Json::array_t&>().resize(std::min(row.size(), kMostColumns));
  lines.emplace_back();
  std::ranges::copy(table_in_words(table), std::back_inserter(lines));
  return lines;
}

Json Scores::figures() const {
  Json figures = Json::array();
  figures.push_back({{"title", fmt::format("{}", fmt::join(notes(), " "))}, {"table", overall_table()}});
  if (const Json table = class_table(); !table.is_null()) figures.push_back({{"table", table}});
  return figures;
}

Json Scores::whole_table() const {
  struct Row {
    std::string name;
    const Json* metrics;
    const Json* intervals;
  };

  const std::string kind = kind_of_parts(metrics);
  std::vector<Row> rows{{"(all)", &metrics, &intervals}};
  if (metrics.contains("baseline"))
    rows.push_back({"(baseline)", &metrics.at("baseline"), &part_of(intervals, "baseline")});
  for (const auto& [name, own] : part_of(metrics, "by_" + kind).items())
    rows.push_back({name, &own, &part_of(part_of(intervals, "by_" + kind), name)});

  std::vector<std::string> names;
  for (const Row& row : rows) add_figure_names(*row.metrics, names);

  Json table = Json::array({Json::array({kind})});
  for (const Row& row : rows) table.push_back(Json::array({row.name}));
  const auto add_column = [&](const std::string& name, const auto& cell_of) {
    table[0].push_back(name);
    for (size_t i = 0; i < rows.size(); ++i) table[i + 1].push_back(cell_of(rows[i]));
  };

  for (const std::string& name : names) {
    add_column(name, [&](const Row& row) { return row.metrics->value(name, Json()); });
    if (std::ranges::none_of(rows, [&](const Row& row) { return row.intervals->contains(name); })) continue;
    add_column(name + "_low", [&](const Row& row) { return row.intervals->value(name, Json(2, Json()))[0]; });
    add_column(name + "_high", [&](const Row& row) { return row.intervals->value(name, Json(2, Json()))[1]; });
  }
  if (metrics.contains("positive_class"))
    add_column("positive_class", [](const Row& row) { return row.metrics->value("positive_class", Json()); });
  return table;
}

std::vector<std::string> table_in_words(const Json& table) {
  std::vector<size_t> widths(table[0].size());
  for (const Json& row : table) {
    for (size_t k = 0; k < row.size(); ++k) widths[k] = std::max(widths[k], cell_in_words(row[k]).size());
  }

  std::vector<std::string> lines;
  for (const Json& row : table) {
    std::string line = fmt::format("{:<{}}", cell_in_words(row[0]), widths[0]);
    for (size_t k = 1; k < row.size(); ++k) line += fmt::format("  {:>{}}", cell_in_words(row[k]), widths[k]);
    lines.push_back(line);
  }
  return lines;
}

std::string table_as_csv(const Json& table) {
  std::string text;
  for (const Json& row : table) {
    std::vector<std::string> cells;
    for (const Json& cell : row)
      cells.push_back(cell.is_string() || std::isfinite(number_or_nan(cell)) ? text_of(cell) : "");
    text += csv_row(cells);
  }
  return text;
}

}  // namespace lockstep
