#include "tasks/classification/layouts/label_columns.h"

#include "core/console.h"
#include "core/text.h"
#include "data/class_names.h"

namespace lockstep::classification {
namespace {

/// The `plain_spelling` of "No Finding", which chest X-ray datasets give to an image that has none of the labels.
constexpr const char* kNoFinding = "nofinding";

std::optional<Mark> mark_in(const std::string& cell) {
  static const std::map<std::string, Mark> kWords{{"yes", Mark::kYes}, {"y", Mark::kYes}, {"true", Mark::kYes},
                                                  {"no", Mark::kNo},   {"n", Mark::kNo},  {"false", Mark::kNo}};
  if (is_missing(cell)) return Mark::kUnknown;
  if (const auto word = kWords.find(lowercase(cell)); word != kWords.end()) return word->second;

  std::string text = cell.starts_with("\xE2\x88\x92") ? "-" + cell.substr(3) : cell;  // U+2212, a typeset minus.
  std::ranges::replace(text, ',', '.');
  const auto number = parse_number<double>(text);
  if (number == 1) return Mark::kYes;
  if (number == 0) return Mark::kNo;
  if (number == -1) return Mark::kUncertain;
  return std::nullopt;
}

/// The separators in a list as Python prints it, such as ['a', 'b'].
constexpr const char* kPythonLists = "[],'\"";

/// Splits a cell into label names, at any of the characters of `separator`.
std::vector<std::string> names_in(const std::string& cell, const std::string& separator) {
  if (plain_spelling(cell) == kNoFinding) return {};

  std::vector<std::string> names = split_words(cell, separator);
  for (std::string& name : names) name = fmt::format("{}", fmt::join(split_words(name, " "), " "));
  std::erase_if(names, [](const std::string& name) { return is_missing(name) || plain_spelling(name) == kNoFinding; });
  return names;
}

bool is_among(const std::string& name, const std::set<std::string>& plain_names) {
  return plain_names.contains(plain_spelling(name));
}

/// Whether these cells are lists of names with spaces between them, and not names that have spaces in them.
bool are_spaced_lists(const std::set<std::string>& cells) {
  std::set<std::string> words;
  std::vector<std::string> compounds;  // The cells with several words.
  size_t made_of_cells = 0;            // How many compounds have only words that also fill a cell alone.
  for (const std::string& cell : cells) {
    const std::vector<std::string> own = split_words(cell, " ");
    words.insert(own.begin(), own.end());
    if (own.size() < 2) continue;

    compounds.push_back(cell);
    if (std::ranges::all_of(own, [&](const std::string& word) { return cells.contains(word); })) ++made_of_cells;
  }

  if (compounds.empty()) return false;
  if (made_of_cells == compounds.size() && compounds.size() > 1) return true;
  if (std::ranges::all_of(words, NumberReader::looks_numeric)) return true;
  if (2 * made_of_cells < compounds.size() && cells.size() <= words.size()) return false;
  throw InputError(
      "labels such as '{}' may be one of {} classes, or several of {} labels with spaces between them. Set "
      "data.multi_label to false or to true",
      compounds[0], cells.size(), words.size());
}

/// Returns what separates the names in these cells, or an empty string if they are not lists. A bar always does. A
/// semicolon or a comma does if it stands next to a name that also occurs alone.
std::string list_separator(const std::set<std::string>& cells) {
  const auto is_bracketed = [](const std::string& cell) {
    return is_missing(cell) || (cell.starts_with('[') && cell.ends_with(']'));
  };
  const auto has_items = [](const std::string& cell) { return cell == "[]" || cell.find(',') != std::string::npos; };
  if (std::ranges::all_of(cells, is_bracketed) && std::ranges::any_of(cells, has_items)) return kPythonLists;

  for (const std::string mark : {"|", ";", ","}) {
    const auto is_list = [&](const std::string& cell) {
      if (cell.find(mark) == std::string::npos) return false;
      if (mark == "|") return true;

      const auto occurs_alone = [&](const std::string& name) { return cells.contains(name); };
      return !NumberReader::looks_numeric(cell) && std::ranges::any_of(names_in(cell, mark), occurs_alone);
    };
    if (std::ranges::any_of(cells, is_list)) return mark;
  }
  return {};
}

}  // namespace

LabelColumns::LabelColumns(const Table& table, const std::set<size_t>& taken, const Root& root)
    : table_(table), root_(root) {
  choose_columns(taken);

  const auto is_blank = [&](size_t column) {
    return std::ranges::all_of(table_.rows, [&](const TableRow& row) { return is_missing(row.cells[column]); });
  };
  if (found() && !root.request.legacy && std::ranges::all_of(columns_, is_blank)) {
    blank_column_ = table_.header[columns_[0]];
    columns_.clear();
  }
}

void LabelColumns::choose_columns(const std::set<size_t>& taken) {
  const ImagesConfig& options = root_.options;

  // Sort the columns by their headings.
  std::vector<size_t> named;   // These are headed like labels.
  std::vector<size_t> others;  // These have no other job, and so may be labels.
  for (size_t column = 0; column < table_.header.size(); ++column) {
    const std::string& name = table_.header[column];
    if (plain_spelling(name) == kNoFinding) {
      no_finding_ = column;
    } else if (is_among(name, {"label", "labels", "class", "category", "target", "diagnosis", "findinglabels"})) {
      named.push_back(column);
    } else if (!taken.contains(column) &&
               !is_among(name, {"", "sex", "gender", "age", "id", "index", "patientid", "fold", "isvalid", "note",
                                "notes", "comment", "comments"})) {
      others.push_back(column);
    }
  }

  // The columns that the config names come first.
  for (const std::string& name : options.label_columns) {
    const auto column = table_.find(name);
    if (!column && named.empty() && others.empty()) return;  // It only lists images.
    if (!column) {
      options.scope()["label_columns"].refuse(
          fmt::format("{} has no column '{}'; {}", table_.name, name, suggest(name, table_.header)));
    }
    columns_.push_back(*column);
  }
  if (!columns_.empty()) return;

  // Otherwise take the only candidate, or all the columns that hold marks.
  if (named.size() + others.size() == 1 || named.size() == 1) {
    columns_ = named.empty() ? others : named;
  } else if (named.empty()) {
    std::ranges::copy_if(others, std::back_inserter(columns_), [&](size_t column) { return holds_marks(column); });
  }

  std::vector<std::string> ignored;
  for (const size_t column : others) {
    if (std::ranges::count(columns_, column) == 0) ignored.push_back(table_.header[column]);
  }
  if (found() && !ignored.empty()) {
    warn("{}: ignoring the columns {}; data.label_columns chooses", table_.name, list_some(ignored, 8));
  }
}

void LabelColumns::settle(const std::vector<LabelColumns*>& tables, const ImagesConfig& options) {
  // Columns of names may hold lists.
  std::set<std::string> cells;
  for (const LabelColumns* labels : tables) {
    if (!labels->holds_names()) continue;
    for (const TableRow& row : labels->table_.rows) cells.insert(row.cells[labels->columns_[0]]);
  }
  std::string separator = list_separator(cells);
  if (separator.empty() && !options.multi_label && are_spaced_lists(cells)) separator = " ";

  // Unless the config says, the data is multi-label if it has several label columns, blank marks or lists.
  const auto wide =
      std::ranges::find_if(tables, [](const LabelColumns* labels) { return labels->columns_.size() > 1; });
  const bool several_columns = wide != tables.end();
  const bool gaps = std::ranges::any_of(tables, &LabelColumns::has_gaps);
  const bool multi_label = options.multi_label ? *options.multi_label : several_columns || gaps || !separator.empty();
  if (!multi_label) {
    if (!several_columns) return;
    throw InputError("{} has {} label columns, but each image is to have one class; name one in data.label_columns",
                     (*wide)->table_.name, (*wide)->columns_.size());
  }
  if (gaps && !several_columns && !options.multi_label) {
    warn("{}: the one column of labels has blanks, so it is a label that may be unknown, and not two classes",
         tables[0]->table_.name);
  }

  const auto has_space = [](const std::string& name) { return name.find(' ') != std::string::npos; };
  if (separator.empty()) separator = options.classes && std::ranges::any_of(*options.classes, has_space) ? "|" : " ";
  name_labels(tables, cells, separator);
}

/// Gives each table of multi-label data its label names: those in the lists in `cells`, or its columns' headings.
void LabelColumns::name_labels(const std::vector<LabelColumns*>& tables, const std::set<std::string>& cells,
                               const std::string& separator) {
  // All tables share the listed names, since a label that one never uses is absent there, and not unknown.
  std::set<std::string> listed;
  for (const std::string& cell : cells) {
    std::ranges::copy(names_in(cell, separator), std::inserter(listed, listed.end()));
  }

  for (LabelColumns* labels : tables) {
    labels->names_ = std::make_shared<std::vector<std::string>>();
    if (labels->holds_names()) {
      labels->separator_ = separator;
      labels->names_->assign(listed.begin(), listed.end());
    } else {
      labels->name_columns();
    }
  }
}

void LabelColumns::name_columns() {
  for (const size_t column : columns_) {
    const std::string& name = table_.header[column];
    if (std::ranges::count(*names_, plain_spelling(name), plain_spelling) > 0) {
      throw InputError("{} has two columns called '{}'", table_.name, name);
    }
    names_->push_back(name);
  }
}

/// Whether three quarters of a column's filled cells are marks. A typo is then reported, and does not hide the column.
bool LabelColumns::holds_marks(size_t column) const {
  int64_t marks = 0, others = 0;
  for (const TableRow& row : table_.rows) {
    if (is_missing(row.cells[column])) continue;
    if (mark_in(row.cells[column])) {
      ++marks;
    } else {
      ++others;
    }
  }
  return marks >= 3 * others;
}

bool LabelColumns::has_gaps() const {
  const auto is_blank = [&](const TableRow& row) { return is_missing(row.cells[columns_[0]]); };
  return !holds_names() && std::ranges::any_of(table_.rows, is_blank);
}

void LabelColumns::read(const TableRow& row, Entry& entry) const {
  entry.label_names = names_;
  if (!separator_.empty()) {
    read_list(row, entry);
  } else if (names_) {
    read_marks(row, entry);
  } else {
    read_class(row, entry);
  }
}

void LabelColumns::read_class(const TableRow& row, Entry& entry) const {
  const std::string& cell = row.cells[columns_[0]];
  if (is_missing(cell)) {
    throw InputError(
        "{}:{}: '{}' is empty; give the image a class, or remove the row. If blank means that it has no label, set "
        "data.multi_label=true",
        table_.name, row.line, table_.header[columns_[0]]);
  }

  // A spreadsheet may have turned the class 1 into 1.0 or 1,0.
  std::string text = cell;
  std::ranges::replace(text, ',', '.');
  const auto number = parse_number<double>(text);
  if (number && std::abs(*number) < 1e15 && *number == std::floor(*number)) entry.number = std::llround(*number);
  entry.sample.stratum = entry.number ? std::to_string(*entry.number) : cell;
}

void LabelColumns::read_list(const TableRow& row, Entry& entry) const {
  // A blank list has no label in it, while NA says that the labels are not known.
  const std::string& cell = row.cells[columns_[0]];
  const bool is_unknown = is_missing(cell) && (!cell.empty() || root_.request.legacy);
  entry.marks.resize(names_->size(), is_unknown ? Mark::kUnknown : Mark::kNo);

  for (const std::string& name : names_in(cell, separator_)) {
    const auto label = std::ranges::lower_bound(*names_, name) - names_->begin();
    entry.marks[label] = Mark::kYes;
  }
}

void LabelColumns::read_marks(const TableRow& row, Entry& entry) const {
  const auto read_cell = [&](size_t column) {
    if (const auto mark = mark_in(row.cells[column])) return *mark;
    root_.listing.unread.push_back({fmt::format("{}:{}", table_.name, row.line),
                                    fmt::format("'{}' under '{}' is not 1, 0, -1 or blank, so that cell is unknown; if "
                                                "that column is no label, set data.label_columns",
                                                row.cells[column], table_.header[column])});
    return Mark::kUnknown;
  };

  // In a row that is marked "No Finding", a blank cell means no, and not unknown.
  const bool healthy = no_finding_ && read_cell(*no_finding_) == Mark::kYes;
  for (const size_t column : columns_) {
    const bool is_implied = healthy && (is_missing(row.cells[column]) || root_.request.legacy);
    entry.marks.push_back(is_implied ? Mark::kNo : read_cell(column));
  }
}

}  // namespace lockstep::classification
