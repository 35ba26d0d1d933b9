#include "tasks/graph/data/table_columns.h"

#include <regex>
#include <set>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "data/class_names.h"
#include "tasks/graph/data/targets.h"

namespace lockstep::graph {
namespace {

std::vector<std::string> words_of(const std::string& header) { return split_words(lowercase(header), " _-.:()"); }

std::optional<size_t> find_smiles(const Table& table, const Reading& reading) {
  const DataOptions& options = reading.options;
  if (options.smiles_column && reading.purpose == Reading::Purpose::kTrain) {
    return require_column(table, *options.smiles_column, options.scope()["smiles_column"]);
  }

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

/// Returns a relation such as ">" without the quotes that ChEMBL puts around it.
std::string bare_relation(std::string cell) {
  std::erase_if(cell, [](char letter) { return letter == '\'' || letter == '"' || letter == ' '; });
  return cell;
}

bool holds_relations(const Table& table, size_t column) {
  const auto is_relation = [&](const TableRow& row) {
    const std::string relation = bare_relation(row.cells[column]);
    return is_missing(relation) || relation == "=" || relation == "==" || relation == "~" || is_bound(relation);
  };
  const auto is_filled = [&](const TableRow& row) { return !is_missing(row.cells[column]); };
  return std::ranges::all_of(table.rows, is_relation) && std::ranges::any_of(table.rows, is_filled);
}

/// Whether a cell is an amount with a unit, such as "0.53 uM" or "<5nM".
bool has_unit(const std::string& cell) {
  static const std::regex kAmount("^[-<>=~ ]*[0-9]+([.,][0-9]+| |[munp]M)");
  return std::regex_search(cell, kAmount);
}

/// Whether a column of relations is headed with the name of a column that is not predicted, as "Ki relation" is.
bool is_about_another_column(const Table& table, size_t relation, const std::vector<size_t>& targets) {
  // The column that it is about is the one with the longest name that its heading starts with.
  const std::string heading = plain_spelling(table.header[relation]);
  std::optional<size_t> subject;
  size_t longest = 1;
  for (size_t column = 0; column < table.header.size(); ++column) {
    const std::string name = plain_spelling(table.header[column]);
    if (column == relation || name.size() <= longest || !heading.starts_with(name)) continue;
    subject = column;
    longest = name.size();
  }
  return subject && std::ranges::count(targets, *subject) == 0;
}

/// Counts the kinds of cell in one column.
struct ColumnSurvey {
  ColumnSurvey(const Table& table, size_t column) {
    for (const TableRow& row : table.rows) {
      const std::string& cell = row.cells[column];
      if (is_missing(cell)) continue;
      ++filled;

      const bool has_zero_decimal = cell.ends_with(".0") || cell.ends_with(",0");
      const bool is_flag = truth_of(has_zero_decimal ? cell.substr(0, cell.size() - 2) : cell).has_value();
      if (is_flag || NumberReader::looks_numeric(cell) || is_dressed_number(cell)) {
        ++values;
        if (is_flag) ++flags;
        if (cell.find_first_of(".,") != std::string::npos) has_decimals = true;
      } else {
        texts.insert(cell);
        if (has_unit(cell)) ++with_units;
      }
    }
  }

  /// Half of the cells are enough, so that a stray word is reported as a mistake and does not hide a target.
  [[nodiscard]] bool holds_values() const { return filled > 0 && 2 * values >= filled; }

  /// Whether it has several texts, which on average occur at least twice.
  [[nodiscard]] bool holds_classes() const { return texts.size() > 1 && 2 * texts.size() <= filled; }

  size_t filled = 0;                 ///< The cells that are not blank.
  size_t values = 0;                 ///< The cells that are numbers, or yes or no.
  size_t flags = 0;                  ///< The values that are yes or no.
  std::set<std::string_view> texts;  ///< The distinct contents of the other cells.
  size_t with_units = 0;             ///< The other cells that are amounts with units.
  bool has_decimals = false;
};

/// Chooses the targets when the config names none: the one column that holds values or classes, or several if all hold
/// yes and no, as a panel of assays does. With `any_values` it takes all the columns that hold values.
std::vector<size_t> guess_targets(const Table& table, const std::vector<size_t>& candidates, bool any_values) {
  std::vector<size_t> of_values, of_classes;
  std::vector<std::string> possible;  // All that a user might have meant.
  std::vector<std::string> left_out;  // Those that are worth a warning.
  bool all_flags = true;

  for (const size_t column : candidates) {
    const ColumnSurvey survey(table, column);
    const std::string& name = table.header[column];
    if (is_identifier(name) || counts_rows(table, column)) {
      if (survey.holds_values() && survey.has_decimals) left_out.push_back(name);
    } else if (survey.holds_values()) {
      of_values.push_back(column);
      possible.push_back(name);
      if (survey.flags != survey.values) all_flags = false;
    } else if (survey.holds_classes()) {
      of_classes.push_back(column);
      possible.push_back(name);
      all_flags = false;
    } else if (2 * survey.with_units > survey.filled) {
      possible.push_back(name);
      all_flags = false;
    } else if (survey.values > 0 || survey.filled == 0) {
      left_out.push_back(name);
    }
  }

  if (of_values.empty() && of_classes.empty()) {
    throw InputError("{}: cannot tell what to predict among {}; name the columns in data.targets", table.name,
                     list_some(table.header, 12));
  }
  if (possible.size() > 1 && !all_flags && (!any_values || of_values.empty())) {
    throw InputError(
        "{}: any of {} could be what to predict. Name the columns in data.targets, as in 'data.targets=[{}]'",
        table.name, list_some(possible, 12), possible[0]);
  }
  if (!left_out.empty()) {
    warn("{}: not predicting {}, being text, empty or named like an identifier; data.targets chooses", table.name,
         list_some(left_out, 8));
  }
  return of_values.empty() ? of_classes : of_values;
}

void check_target_names(const Table& table, const std::vector<size_t>& targets) {
  for (const size_t column : targets) {
    const std::string& name = table.header[column];
    if (std::ranges::count(table.header, name) > 1) {
      throw InputError("{} has two columns called '{}'; rename one", table.name, name);
    }
    if (!is_utf8(name)) {
      throw InputError("{}: the name of column {} is not UTF-8; save the file as CSV UTF-8", table.name, column + 1);
    }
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

bool is_bound(const std::string& relation) {
  static const std::set<std::string> kBounds{"<", ">", "<=", ">=", "<<", ">>", "\u2264", "\u2265"};
  return kBounds.contains(bare_relation(relation));
}

TableColumns::TableColumns(const Table& table, const std::optional<std::vector<std::string>>& target_names,
                           const Reading& reading)
    : smiles(find_smiles(table, reading)) {
  const DataOptions& options = reading.options;
  if (reading.request != nullptr) {
    roles = TableRoles(table, *reading.request, /*may_be_pattern=*/false);
  } else {
    roles.split = table.find("split");
  }

  std::vector<size_t> others;
  for (size_t column = 0; column < table.header.size(); ++column) {
    if (column == smiles || column == roles.split || column == roles.group) continue;
    if (holds_relations(table, column)) {
      relations.push_back(column);
    } else {
      others.push_back(column);
    }
  }

  if (reading.labelled() && target_names) {
    for (const std::string& name : *target_names) {
      targets.push_back(require_column(table, name, options.scope()["targets"]));
    }
  } else if (reading.labelled()) {
    targets = guess_targets(table, others, /*any_values=*/reading.purpose == Reading::Purpose::kScore);
  }

  std::erase_if(relations, [&](size_t column) { return is_about_another_column(table, column, targets); });

  // What is to be predicted has no other role.
  if (std::ranges::count(targets, roles.split) > 0) roles.split.reset();
  if (!reading.wants_own_splits()) roles.split.reset();
  check_target_names(table, targets);

  for (size_t column = 0; column < table.header.size(); ++column) {
    if (std::ranges::count(targets, column) == 0) passed_on.push_back(column);
  }
}

}  // namespace lockstep::graph
