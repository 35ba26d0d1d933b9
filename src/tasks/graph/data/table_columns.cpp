#include "tasks/graph/data/table_columns.h"

#include <set>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "tasks/graph/data/targets.h"

namespace lockstep::graph {
namespace {

std::vector<std::string> words_of(const std::string& header) { return split_words(lowercase(header), " _-.:()"); }

size_t require_column(const Table& table, const std::string& name, const Scope& option) {
  const auto column = table.find(name);
  if (!column) option.refuse(fmt::format("{} has no column '{}'; {}", table.name, name, suggest(name, table.header)));
  return *column;
}

std::optional<size_t> find_smiles(const Table& table, const Reading& reading) {
  const DataOptions& options = reading.options;
  if (options.smiles_column && reading.purpose == Reading::Purpose::kTrain)
    return require_column(table, *options.smiles_column, options.scope()["smiles_column"]);
  std::vector<int> fits;
  fits.reserve(table.header.size());
  for (const std::string& name : table.header) fits.push_back(smiles_fit(name, options));
  const auto best = std::ranges::max_element(fits);
  if (*best == 0 && reading.purpose == Reading::Purpose::kScore) return std::nullopt;
  if (*best == 0 || std::ranges::count(fits, *best) > 1) {
    throw InputError("{} has {} of SMILES among {}; {}name it in data.smiles_column", table.name,
                     *best == 0 ? "no column" : "more than one column", list_some(table.header, 8),
                     *best == 0 ? "add a header line, or " : "");
  }
  return best - fits.begin();
}

bool is_identifier(const std::string& header) {
  static const std::set<std::string> kAlone{"index", "idx", "no",   "nr",     "num", "number",
                                            "row",   "#",   "name", "sample", "fold"};
  static const std::set<std::string> kAnywhere{"id", "cid", "sid", "molid", "molregno", "cas", "unnamed"};
  const auto words = words_of(header);
  return words.empty() || (words.size() == 1 && kAlone.contains(words[0])) ||
         std::ranges::any_of(words, [](const std::string& word) { return kAnywhere.contains(word); });
}

bool counts_rows(const Table& table, size_t column) {
  constexpr size_t kTooManyForChance = 10;
  const auto first = parse_number<int64_t>(table.rows[0].cells[column]);
  if (table.rows.size() < kTooManyForChance || (first != 0 && first != 1)) return false;
  for (int64_t next = first.value_or(0); const TableRow& row : table.rows) {
    if (parse_number<int64_t>(row.cells[column]) != next++) return false;
  }
  return true;
}

/// How many cells are filled, how many of those are values, and how many different texts the rest have.
std::array<size_t, 3> survey_column(const Table& table, size_t column) {
  size_t filled = 0, values = 0;
  std::set<std::string_view> texts;
  for (const TableRow& row : table.rows) {
    const std::string& cell = row.cells[column];
    if (is_missing(cell)) continue;
    ++filled;
    if (NumberReader::looks_numeric(cell) || truth_of(cell) || is_dressed_number(cell)) {
      ++values;
    } else {
      texts.insert(cell);
    }
  }
  return {filled, values, texts.size()};
}

/// Columns that are mostly numbers or yes and no, so that a stray word is a mistake in a target and does not hide it.
/// Failing those, the one column of text that repeats.
std::vector<size_t> guess_targets(const Table& table, const std::vector<size_t>& candidates) {
  std::vector<size_t> valued, repeating;
  std::vector<std::string> left_out;
  for (const size_t column : candidates) {
    const auto [filled, values, texts] = survey_column(table, column);
    const auto has_decimals = [&](const TableRow& row) {
      return row.cells[column].find_first_of(".,") != std::string::npos;
    };
    if (is_identifier(table.header[column]) || counts_rows(table, column)) {
      if (2 * values > filled && std::ranges::any_of(table.rows, has_decimals))
        left_out.push_back(table.header[column]);
      continue;
    }
    if (filled > 0 && 2 * values >= filled) {
      valued.push_back(column);
      continue;
    }
    const bool repeats = filled > 0 && 2 * texts <= filled;
    if (repeats) repeating.push_back(column);
    if (repeats || values > 0 || filled == 0) left_out.push_back(table.header[column]);
  }
  if (valued.empty() && repeating.size() == 1) return repeating;
  if (valued.empty()) {
    throw InputError("{}: cannot tell what to predict among {}; name the columns in data.targets", table.name,
                     list_some(table.header, 12));
  }
  if (!left_out.empty())
    warn("{}: not predicting {}, being text, empty or named like an identifier; data.targets chooses", table.name,
         list_some(left_out, 8));
  return valued;
}

void check_target_names(const Table& table, const std::vector<size_t>& targets) {
  for (const size_t column : targets) {
    const std::string& name = table.header[column];
    if (std::ranges::count(table.header, name) > 1)
      throw InputError("{} has two columns called '{}'; rename one", table.name, name);
    if (!is_utf8(name))
      throw InputError("{}: the name of column {} is not UTF-8; save the file as CSV UTF-8", table.name, column + 1);
  }
}

}  // namespace

int smiles_fit(const std::string& header, const DataOptions& options) {
  if (options.smiles_column && lowercase(*options.smiles_column) == lowercase(header)) return 4;
  const auto words = words_of(header);
  if (words == std::vector<std::string>{"smiles"}) return 3;
  const auto says_smiles = [](const std::string& word) {
    return word.ends_with("smiles") || word == "smile" || word == "smi";
  };
  if (words.size() <= 3 && std::ranges::any_of(words, says_smiles)) return 2;
  return words == std::vector<std::string>{"mol"} ? 1 : 0;  // As in MoleculeNet's BACE.
}

TableColumns::TableColumns(const Table& table, const std::optional<std::vector<std::string>>& target_names,
                           const Reading& reading)
    : smiles(find_smiles(table, reading)), split(table.find("split")) {
  const DataOptions& options = reading.options;
  const bool training = reading.purpose == Reading::Purpose::kTrain;
  if (options.split_column && training)
    split = require_column(table, *options.split_column, options.scope()["split_column"]);
  if (reading.group && training) group = require_column(table, *reading.group, options.scope()["group"]);
  std::vector<size_t> others;
  for (size_t column = 0; column < table.header.size(); ++column) {
    if (column != smiles && column != split && column != group) others.push_back(column);
  }
  if (!reading.wants_own_splits()) split.reset();
  if (reading.labelled() && target_names) {
    for (const std::string& name : *target_names)
      targets.push_back(require_column(table, name, options.scope()["targets"]));
  } else if (reading.labelled()) {
    targets = guess_targets(table, others);
  }
  check_target_names(table, targets);
  for (size_t column = 0; column < table.header.size(); ++column) {
    if (std::ranges::count(targets, column) == 0) passed_on.push_back(column);
  }
}

}  // namespace lockstep::graph
