// Reads molecules from tables with a column of SMILES, and from .smi files.
#include <cmath>
#include <regex>
#include <set>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "data/split_names.h"
#include "formats/archive.h"
#include "formats/smiles.h"
#include "tasks/graph/data/table_columns.h"

namespace lockstep::graph {
namespace {

/// Reads a .smi file, in which each line is a SMILES and then perhaps a name.
Table read_smiles_list(const File& file) {
  Table table{file.name, ' ', {"smiles", "name"}};
  std::istringstream text(read_uncompressed(file));
  int64_t number = 1;
  for (std::string line; std::getline(text, line); ++number) {
    const auto words = split_words(line, " \t\r");
    if (words.empty() || lowercase(words[0]) == "smiles") continue;
    const std::string name = fmt::format("{}", fmt::join(words.begin() + 1, words.end(), " "));
    table.rows.push_back({number, {words[0], name}});
  }
  return table;
}

Labels read_labels(const TableRow& row, const std::vector<size_t>& columns, const NumberReader& numbers) {
  Labels labels;
  for (const size_t column : columns) {
    const std::string& cell = row.cells[column];
    const auto number = numbers(cell);
    labels.numbers.push_back(number.value_or(std::nan("")));
    if (number || is_missing(cell)) continue;
    labels.words.resize(columns.size());
    labels.words[labels.numbers.size() - 1] = cell;
  }
  return labels;
}

Record read_record(const Table& table, const TableRow& row, const TableColumns& columns, const NumberReader& numbers) {
  Record record;
  record.sample.name = fmt::format("{}:{}", table.name, row.line);
  record.labels = read_labels(row, columns.targets, numbers);
  if (columns.smiles) record.smiles = row.cells[*columns.smiles];
  if (columns.roles.group) record.sample.group = row.cells[*columns.roles.group];
  for (const size_t column : columns.relations) {
    if (is_bound(row.cells[column])) record.bound = fmt::format("'{}' is {}", table.header[column], row.cells[column]);
  }
  for (const size_t column : columns.passed_on) record.cells.emplace_back(table.header[column], row.cells[column]);

  if (row.cells.size() > table.header.size()) {
    record.problem = fmt::format("it has {} cells and the header has {}; a cell with '{}' in it needs quotes",
                                 row.cells.size(), table.header.size(), table.separator);
  }

  try {
    record.sample.split = columns.roles.split_of(row);
  } catch (const InputError& error) {
    record.sample.split = Split::kTrain;  // It is reported with the unreadable rows.
    if (record.problem.empty()) record.problem = error.what();
  }
  return record;
}

}  // namespace

std::optional<Source> read_tables(const std::vector<File>& files, const Reading& reading) {
  static const std::regex kTableName(R"(.*\.(csv|tsv|smi)(\.(gz|bz2|xz|zst))?)");
  Source source{
      .nodes = {.labels = kAtomFeatureSizes.size()}, .edges = {.labels = kBondFeatureSizes.size()}, .molecules = true};
  std::optional<std::vector<std::string>> targets;  // If the config names none, the first table decides for all.
  if (reading.options.targets) targets = *reading.options.targets;

  bool found = false;
  for (const File& file : files) {
    // A file that is named on its own is read whatever its ending.
    std::smatch match;
    const std::string name = lowercase(file.name);
    if (!std::regex_match(name, match, kTableName) && files.size() > 1) continue;
    found = true;

    const auto header_fit = [&](const std::string& cell) { return smiles_fit(cell, reading.options); };
    const Table table = match[1] == "smi" ? read_smiles_list(file) : read_table(file, header_fit);
    const TableColumns columns(table, targets, reading);
    targets.emplace();
    for (const size_t column : columns.targets) targets->push_back(table.header[column]);
    if (columns.roles.group) source.group_column = table.header[*columns.roles.group];

    // Among several tables, one with no split column is in the split that its path names.
    const std::optional<Split> split_of_file = split_in_path(file.name);
    const bool split_by_file = files.size() > 1 && reading.wants_own_splits() && !columns.roles.split;
    const NumberReader numbers(table, columns.targets);
    for (const TableRow& row : table.rows) {
      Record& record = source.records.emplace_back(read_record(table, row, columns, numbers));
      if (split_by_file) record.sample.split = split_of_file;
    }
  }
  if (!found) return std::nullopt;

  if (targets) source.targets = *targets;
  return source;
}

}  // namespace lockstep::graph
