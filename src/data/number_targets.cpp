#include "data/number_targets.h"

#include <fmt/ranges.h>

#include <cmath>

#include "core/console.h"
#include "core/text.h"
#include "data/class_names.h"

namespace lockstep {
namespace {

/// Such as "id", "Sample ID", "index", "fold", or the nameless column in which pandas saves its index.
bool is_named_like_an_identifier(const std::string& name) {
  static const std::set<std::string> kWholeNames{"", "index", "idx", "row", "no", "nr", "fold", "unnamed:0"};
  const std::vector<std::string> words = words_in_name(name);
  return kWholeNames.contains(plain_spelling(name)) || (!words.empty() && words.back() == "id");
}

/// Most of its filled cells, that is. So a slip of the pen is reported, and does not lose the column.
bool holds_numbers(const Table& table, size_t column) {
  int64_t filled = 0;
  int64_t numbers = 0;
  for (const TableRow& row : table.rows) {
    if (is_missing(row.cells[column])) continue;
    ++filled;
    if (NumberReader::looks_numeric(row.cells[column])) ++numbers;
  }
  return 2 * numbers > filled;
}

std::vector<std::string> find_number_columns(const Table& table, const std::set<size_t>& taken) {
  std::vector<std::string> numbers;
  std::vector<std::string> others;
  for (size_t column = 0; column < table.header.size(); ++column) {
    const std::string& name = table.header[column];
    if (taken.contains(column) || is_named_like_an_identifier(name)) continue;
    (holds_numbers(table, column) ? numbers : others).push_back(name);
  }

  if (numbers.empty())
    throw InputError("{} has no column of numbers to predict; it has {}", table.name, list_some(table.header, 12));
  // A sheet that also describes its samples is likely to have numbers that are not targets, such as a dose or a plate.
  if (numbers.size() > 1 && !others.empty()) {
    throw InputError("{}: cannot tell which columns to predict; set data.targets to some of {}", table.name,
                     list_some(numbers, 12));
  }
  if (!others.empty()) warn("{}: ignoring the columns {}; data.targets chooses", table.name, list_some(others, 8));
  return numbers;
}

}  // namespace

void NumberTargets::add(const Table& table, const std::set<size_t>& taken, std::vector<Unread>& unread) {
  if (!names_) names_.settle(find_number_columns(table, taken));
  if (names_->empty()) names_.refuse("name at least one column");

  std::vector<size_t> columns;
  for (const std::string& name : *names_) {
    const std::optional<size_t> column = table.find(name);
    if (!column) names_.refuse(fmt::format("{} has no column '{}'; {}", table.name, name, suggest(name, table.header)));
    if (std::ranges::count(table.header, name) > 1)
      throw InputError("{} has two columns called '{}'", table.name, name);
    if (std::ranges::count(columns, *column) > 0) names_.refuse(fmt::format("'{}' is listed twice", name));
    columns.push_back(*column);
  }

  const NumberReader read_number(table, columns);
  for (const TableRow& row : table.rows) {
    for (const size_t column : columns) {
      const std::string& cell = row.cells[column];
      const std::optional<double> number = read_number(cell);
      values_.push_back(number.value_or(NAN));
      if (number || is_missing(cell)) continue;
      unread.push_back({fmt::format("{}:{}", table.name, row.line),
                        fmt::format("'{}' under '{}' is not a number or blank", cell, table.header[column])});
    }
  }
}

Tensor NumberTargets::of(const SampleIds& ids) const {
  std::vector<double> chosen;
  for (const int64_t id : ids) std::ranges::copy(row(id), std::back_inserter(chosen));
  return at::tensor(chosen, at::kDouble).view({std::ssize(ids), std::ssize(*names_)});
}

Tensor NumberTargets::of(const Tensor& ids) const {
  const Tensor on_host = ids.cpu();
  const auto* first = on_host.const_data_ptr<int64_t>();
  return of(SampleIds(first, first + on_host.numel()));
}

std::string NumberTargets::as_text(int64_t id) const { return fmt::format("{}", fmt::join(row(id), " ")); }

}  // namespace lockstep
