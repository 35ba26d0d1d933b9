#include "data/table_roles.h"

#include <fmt/ranges.h>

#include <set>

#include "core/error.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/split_names.h"

namespace lockstep {
namespace {

std::optional<bool> flag_in(const std::string& cell) {
  const std::string word = lowercase(cell);
  if (word == "1" || word == "1.0" || word == "true" || word == "yes") return true;
  if (word == "0" || word == "0.0" || word == "false" || word == "no") return false;
  return std::nullopt;
}

/// If a column is a yes-or-no flag such as `is_valid`, `holdout_flag` or `test`, returns the split that it marks.
std::optional<Split> flagged_split(const Table& table, size_t column) {
  const std::string& header = table.header[column];
  if (header.find_first_of("0123456789") != std::string::npos) return std::nullopt;  // "test 1" is a measurement.

  static const std::set<std::string> kFillers{"is", "in", "for", "use", "flag", "mask", "image", "sample", "row"};
  std::vector<std::string> words = words_in_name(header);
  std::erase_if(words, [](const std::string& word) { return kFillers.contains(word); });
  const std::string name = fmt::format("{}", fmt::join(words, ""));
  const auto split = split_named(name.starts_with("is") ? name.substr(2) : name);
  if (!split) return std::nullopt;

  // A majority of flags is enough, so that a blank or a typo does not hide the column. It is reported later.
  const auto is_flag = [&](const TableRow& row) { return flag_in(row.cells[column]).has_value(); };
  const auto is_other = [&](const TableRow& row) { return !is_flag(row) && !is_missing(row.cells[column]); };
  const bool mostly_flags = std::ranges::count_if(table.rows, is_flag) > std::ranges::count_if(table.rows, is_other);
  return mostly_flags ? split : std::nullopt;
}

/// Whether a column has a heading such as "split" or "subset", and at least one cell that names a split.
bool is_headed_like_splits(const Table& table, size_t column) {
  static const std::set<std::string> kWords{"split", "splits", "set", "subset", "partition", "usage"};
  const auto is_telling = [](const std::string& word) { return kWords.contains(word); };
  const auto names_a_split = [&](const TableRow& row) { return split_named(row.cells[column]).has_value(); };
  return std::ranges::any_of(words_in_name(table.header[column]), is_telling) &&
         std::ranges::any_of(table.rows, names_a_split);
}

/// Whether a column names the training split and at least one other. A tenth of its cells may be anything else, so that
/// a typo does not hide the column.
bool names_splits(const Table& table, size_t column) {
  std::set<Split> named;
  size_t others = 0;
  for (const TableRow& row : table.rows) {
    if (const auto split = split_named(row.cells[column])) {
      named.insert(*split);
    } else {
      ++others;
      if (10 * others > table.rows.size()) return false;
    }
  }
  return named.size() > 1 && named.contains(Split::kTrain);
}

/// Whether `header` is that of a column of identifiers of `unit`, as "Patient ID" or "patient_no" is for "patient".
bool identifies_unit(const std::string& header, const std::string& unit) {
  const std::string name = plain_spelling(header);
  if (!name.starts_with(unit)) return false;

  const std::string rest = name.substr(unit.size());
  if (rest == "id" || rest == "submitterid") return true;

  // Without "id", other units such as "group" or "case" may also head a column of classes or conditions.
  static const std::set<std::string> kPlainUnits{"patient", "subject",  "subj", "participant",
                                                 "donor",   "specimen", "slide"};
  static const std::set<std::string> kEndings{"id",   "no",  "nr",  "number", "name",
                                              "code", "uid", "nbr", "num",    "barcode"};
  return kPlainUnits.contains(unit) && (rest.empty() || kEndings.contains(rest));
}

/// Finds a column that says which rows are not independent. The widest unit wins: a patient comes before a slide.
std::optional<size_t> find_group_column(const Table& table) {
  for (const std::string unit : {"patient", "subject", "participant", "person", "donor", "animal", "mouse", "case",
                                 "specimen", "slide", "lesion", "group", "subj", "pat", "pt", "p", "study"}) {
    const auto found =
        std::ranges::find_if(table.header, [&](const std::string& header) { return identifies_unit(header, unit); });
    if (found == table.header.end()) continue;

    // A flag such as 1 for patients and 0 for controls is a label.
    const size_t column = found - table.header.begin();
    const auto is_label = [&](const TableRow& row) {
      return is_missing(row.cells[column]) || flag_in(row.cells[column]);
    };
    if (plain_spelling(*found) != unit || !std::ranges::all_of(table.rows, is_label)) return column;
  }
  return std::nullopt;
}

/// Whether `pattern` has none of the special characters of a regular expression.
bool is_plain_word(const std::string& pattern) { return pattern.find_first_of("\\^$.|?*+[{") == std::string::npos; }

}  // namespace

size_t require_column(const Table& table, const std::string& name, const Scope& option) {
  const auto column = table.find(name);
  if (!column) option.refuse(fmt::format("{} has no column '{}'; {}", table.name, name, suggest(name, table.header)));
  return *column;
}

TableRoles::TableRoles(const Table& table, const DataRequest& request, bool may_be_pattern)
    : splits_matter_(request.own) {
  const DataConfig& config = request.config;
  if (!config.group && !request.legacy) group = find_group_column(table);

  // Other data for a trained model need not have the columns that the config names.
  if (!request.own) {
    split = table.find(config.split_column.value_or("split"));
    if (config.group) group = table.find(*config.group);
    return;
  }

  if (config.split_column != "none") find_split(table, config, request.legacy);
  if (!config.group || *config.group == "none") return;

  const bool is_pattern =
      may_be_pattern && !table.find(*config.group) && (request.legacy || !is_plain_word(*config.group));
  if (!is_pattern) group = require_column(table, *config.group, config.scope()["group"]);
}

void TableRoles::find_split(const Table& table, const DataConfig& config, bool legacy) {
  if (config.split_column) {
    split = require_column(table, *config.split_column, config.scope()["split_column"]);
  } else {
    split = table.find("split");
  }

  if (split) {
    flagged_ = flagged_split(table, *split);
  } else if (!legacy) {
    detect_split(table);
  }
}

/// Looks for a split column by its heading and contents, when the config names none and none is called "split".
void TableRoles::detect_split(const Table& table) {
  for (size_t column = 0; column < table.header.size(); ++column) {
    const auto flagged = flagged_split(table, column);
    if (!flagged && !names_splits(table, column) && !is_headed_like_splits(table, column)) continue;
    if (split) {
      throw InputError("{}: both '{}' and '{}' may say how the rows are split; name one in data.split_column",
                       table.name, table.header[*split], table.header[column]);
    }
    split = column;
    flagged_ = flagged;
  }

  if (!split || !flagged_) return;

  // A flag that would hold out most of the rows probably means something else.
  const bool held_out_value = flagged_ != Split::kTrain;
  const auto is_held_out = [&](const TableRow& row) { return flag_in(row.cells[*split]) == held_out_value; };
  const int64_t count = std::ranges::count_if(table.rows, is_held_out);
  if (2 * count > std::ssize(table.rows)) {
    throw InputError(
        "{0}: '{1}' may mark the rows to hold out, but would hold out {2} of {3}. If that is meant, set "
        "data.split_column={1}; if the column means something else, set data.split_column=none",
        table.name, table.header[*split], count, table.rows.size());
  }
}

std::optional<Split> TableRoles::split_of(const TableRow& row) const {
  if (!split || !splits_matter_) return std::nullopt;

  const std::string& cell = row.cells[*split];
  if (flagged_) {
    const Split otherwise = flagged_ == Split::kTrain ? Split::kTest : Split::kTrain;
    if (const auto flag = flag_in(cell)) return *flag ? *flagged_ : otherwise;
    throw InputError(
        "its flag for the {} split is '{}', not yes or no. If that column means something else, set "
        "data.split_column=none",
        name_of(*flagged_), cell);
  }

  if (const auto named = split_named(cell)) return named;
  if (const auto named = split_in_name(cell)) return named;  // As in "PublicTest".
  throw InputError("its split is '{}', not train, val or test", cell);
}

bool is_identifier(const std::string& header) {
  static const std::set<std::string> kAlone{"index", "idx", "no",   "nr",     "num", "number",
                                            "row",   "#",   "name", "sample", "fold"};
  static const std::set<std::string> kAnywhere{"id", "cid", "sid", "molid", "molregno", "cas", "unnamed"};
  const auto words = split_words(lowercase(header), " _-.:()");
  return words.empty() || (words.size() == 1 && kAlone.contains(words[0])) ||
         std::ranges::any_of(words, [](const std::string& word) { return kAnywhere.contains(word); });
}

bool counts_rows(const Table& table, size_t column) {
  constexpr size_t kTooManyForChance = 10;
  const auto first = parse_number<int64_t>(table.rows[0].cells[column]);
  if (table.rows.size() < kTooManyForChance || (first != 0 && first != 1)) return false;

  for (int64_t i = 0; i < std::ssize(table.rows); ++i) {
    if (parse_number<int64_t>(table.rows[i].cells[column]) != first.value_or(0) + i) return false;
  }
  return true;
}

}  // namespace lockstep
