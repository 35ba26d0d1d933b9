#include "tasks/graph/data/targets.h"

#include <cmath>
#include <regex>
#include <set>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "data/class_names.h"

namespace lockstep::graph {
namespace {

/// A target of whole numbers with more distinct values than this holds counts or scores, not classes.
constexpr size_t kMostNumberedClasses = 10;
constexpr size_t kMostClasses = 10'000;
constexpr double kLargestAmount = 1e30;  // Above this lie the codes that programs use for a missing value.

/// What the cells of one target hold.
struct TargetSurvey {
  TargetSurvey(const std::vector<Record>& records, size_t target) {
    for (const Record& record : records) {
      if (!record.problem.empty()) continue;
      if (record.labels.is_word(target)) {
        add_word(record.labels.words[target]);
      } else {
        add_number(record.labels.numbers[target]);
      }
    }
  }

  void add_word(const std::string& word) {
    if (truth_of(word)) {
      ++value_cells;
    } else {
      ++word_cells;
      if (!is_dressed_number(word)) ++text_cells;
    }
    if (words.size() <= kMostClasses) ++words[word];
  }

  void add_number(double number) {
    if (std::isnan(number)) return;
    ++value_cells;
    all_whole = all_whole && number == std::floor(number);
    if (numbers.size() <= kMostClasses) numbers.insert(number);
  }

  [[nodiscard]] size_t filled_cells() const { return value_cells + word_cells; }

  /// A few stray words among numbers do not make a target text. They are reported with their rows.
  [[nodiscard]] bool is_text() const {
    return text_cells > value_cells || (numbers.empty() && text_cells > 0 && !is_yes_or_no());
  }

  /// Whether the numbers are 1 and 0, or 1 and -1, with at most one stray word per 20 values.
  [[nodiscard]] bool is_yes_or_no() const {
    const auto all_are_one_or = [&](double no) {
      return std::ranges::all_of(numbers, [&](double n) { return n == no || n == 1; });
    };
    return (all_are_one_or(0) || all_are_one_or(-1)) && 20 * word_cells <= value_cells;
  }

  /// Whether the target is text, or a few whole numbers that occur twice or more on average.
  [[nodiscard]] bool looks_like_classes() const {
    if (is_text()) return true;
    return all_whole && !numbers.empty() && numbers.size() <= kMostNumberedClasses && 2 * numbers.size() <= value_cells;
  }

  /// The sorted numbers, and then the sorted words. Of only two words, the rarer comes second, as the positive class.
  [[nodiscard]] std::vector<std::string> classes(bool with_words) const {
    std::vector<std::string> names;
    names.reserve(numbers.size() + words.size());
    for (const double number : numbers) names.push_back(fmt::to_string(number + 0.0));  // Adding 0 turns -0 into 0.
    for (const auto& [word, count] : words) {
      if (with_words) names.push_back(word);
    }

    if (numbers.empty() && names.size() == 2 && words.at(names[0]) < words.at(names[1])) std::swap(names[0], names[1]);
    return names;
  }

  std::set<double> numbers;
  std::map<std::string, size_t> words;  ///< How often each occurs.
  size_t value_cells = 0;               ///< Cells with a number, or with a word for yes or no.
  size_t word_cells = 0;                ///< Cells with any other word.
  size_t text_cells = 0;                ///< Those of `word_cells` that do not look like a number either.
  bool all_whole = true;
};

/// Refuses binary targets that have both 0 and -1, since it is not clear which of them means "no".
void refuse_three_way_flags(const DataOptions& options, const std::vector<TargetSurvey>& surveys) {
  std::set<double> all;
  for (const TargetSurvey& survey : surveys) all.insert(survey.numbers.begin(), survey.numbers.end());
  if (all != std::set{-1.0, 0.0, 1.0} || (options.target_type && *options.target_type != "binary")) return;
  throw InputError(
      "the targets have the values 1, 0 and -1. If -1 means not tested, set data.missing=-1. If they are three classes "
      "or amounts, set data.target_type to multiclass or to regression");
}

void refuse_doubtful_classes(const std::vector<std::string>& classes, const std::vector<Record>& records) {
  refuse_misspelt_classes(classes);
  std::map<std::string, ClassTally> tallies;
  for (const Record& record : records) {
    if (!record.labels.is_word(0)) continue;
    ClassTally& tally = tallies.try_emplace(record.labels.words[0], 0, record.sample.name).first->second;
    ++tally.count;
  }
  refuse_stray_classes(tallies);
}

const char* type_for_class_count(size_t classes) { return classes == 2 ? "binary" : "multiclass"; }

/// Counts the classes of a single target that looks like classes, and refuses one that may as well be something else.
size_t count_clear_classes(const DataOptions& options, const TargetSurvey& survey) {
  const std::string& name = options.targets->at(0);
  const size_t classes = survey.classes(/*with_words=*/survey.is_text()).size();
  if (2 * classes > survey.filled_cells()) {
    throw InputError(
        "{} is text with {} values in {} rows, so it is neither classes nor amounts; if it is classes, set "
        "data.target_type=multiclass",
        name, classes, survey.filled_cells());
  }

  if (!survey.is_text() && classes > 2) {
    options.target_type.refuse(fmt::format(
        "{} has only the whole numbers {}, which may be classes or amounts. Set it to multiclass or to regression",
        name, list_some(survey.classes(/*with_words=*/false), kMostNumberedClasses)));
  }
  return classes;
}

/// The default of `data.target_type`. With `class_numbers`, the data's format says that the labels are classes.
std::string infer_target_type(const DataOptions& options, const std::vector<TargetSurvey>& surveys,
                              bool class_numbers) {
  const bool is_single = surveys.size() == 1;
  if (is_single && options.classes && !options.classes->empty()) return type_for_class_count(options.classes->size());

  std::vector<std::string> binary, others;
  for (size_t i = 0; i < surveys.size(); ++i) {
    if (surveys[i].filled_cells() == 0) continue;
    std::vector<std::string>& kind = surveys[i].is_yes_or_no() ? binary : others;
    kind.push_back(options.targets->at(i));
  }

  if (others.empty()) return "binary";
  if (is_single && class_numbers) return type_for_class_count(surveys[0].numbers.size());
  if (is_single && surveys[0].looks_like_classes()) {
    return type_for_class_count(count_clear_classes(options, surveys[0]));
  }
  if (binary.empty()) return "regression";
  throw InputError(
      "the targets are of two kinds: {} yes or no, and {} not. Choose some with data.targets, or set "
      "data.target_type=regression",
      list_some(binary, 6), list_some(others, 6));
}

void check_classes(const DataOptions& options) {
  const std::vector<std::string>& classes = *options.classes;
  const std::string found =
      fmt::format("{} ({})", counted(std::ssize(classes), "class", "classes"), list_some(classes, 6));

  const TargetType type = type_of(options);
  if (type == TargetType::kBinary && !classes.empty() && classes.size() != 2) {
    options.target_type.refuse("a binary target has two values, but there are " + found);
  }
  if (type == TargetType::kMulticlass && (classes.size() < 2 || classes.size() > kMostClasses)) {
    options.target_type.refuse(
        fmt::format("a multiclass target has 2 to {} values, but there are {}", kMostClasses, found));
  }
  if (!classes.empty() && (type == TargetType::kRegression || options.targets->size() > 1)) {
    options.classes.refuse("only a single binary or multiclass target has named classes");
  }

  if (std::set(classes.begin(), classes.end()).size() < classes.size()) options.classes.refuse("give each name once");
  if (!std::ranges::all_of(classes, is_utf8)) throw InputError("a class name is not UTF-8; save the file as CSV UTF-8");
}

double regression_value(const Labels& labels, size_t target, const std::string& name) {
  if (std::abs(labels.numbers[target]) > kLargestAmount) {
    throw InputError("{} is {}, and may be {} at most", name, labels.numbers[target], kLargestAmount);
  }
  if (!labels.is_word(target)) return labels.numbers[target];
  if (const auto truth = truth_of(labels.words[target])) return *truth ? 1 : 0;
  throw InputError("{} is '{}', which is not a number", name, labels.words[target]);
}

double target_value(const Labels& labels, size_t target, const DataOptions& options) {
  const std::string& name = options.targets->at(target);
  if (type_of(options) == TargetType::kRegression) return regression_value(labels, target, name);

  const std::string text = labels.text(target);
  if (text.empty()) return std::nan("");

  const std::vector<std::string>& classes = *options.classes;
  if (classes.empty()) {
    if (const auto truth = truth_of(text)) return *truth ? 1 : 0;
    throw InputError("{} is '{}', which is not 0 or 1", name, text);
  }

  const auto found = std::ranges::find(classes, text);
  if (found == classes.end()) {
    throw InputError("{} is '{}', which is not a class; {}", name, text, suggest(text, classes));
  }
  return static_cast<double>(found - classes.begin());
}

}  // namespace

std::optional<bool> truth_of(const std::string& text) {
  static const std::map<std::string, bool> kWords{
      {"1", true},      {"0", false},     {"-1", false},       {"yes", true},      {"no", false},      {"true", true},
      {"false", false}, {"active", true}, {"inactive", false}, {"positive", true}, {"negative", false}};
  const auto found = kWords.find(lowercase(text));
  return found == kWords.end() ? std::nullopt : std::optional(found->second);
}

bool is_dressed_number(const std::string& cell) {
  static const std::regex kForm("[-+<>=~( ]*[0-9]([0-9.,' ]|\u00A0|\u202F)*[-%) ]*");
  return cell.size() < 32 && std::regex_match(cell, kForm);
}

void stratify(Source& source) {
  if (source.targets.size() != 1) return;
  if (!source.class_numbers && !TargetSurvey(source.records, /*target=*/0).looks_like_classes()) return;
  for (Record& record : source.records) record.sample.stratum = record.labels.text(0);
}

void settle_targets(DataOptions& options, const Source& source, bool legacy) {
  const std::vector<Record>& records = source.records;
  std::vector<TargetSurvey> surveys;
  surveys.reserve(options.targets->size());
  for (size_t target = 0; target < options.targets->size(); ++target) surveys.emplace_back(records, target);
  if (surveys.empty()) options.targets.refuse("name at least one column");
  if (!source.class_numbers && !legacy) refuse_three_way_flags(options, surveys);

  if (!options.target_type) options.target_type.settle(infer_target_type(options, surveys, source.class_numbers));
  const TargetType type = type_of(options);
  if (type == TargetType::kMulticlass && surveys.size() > 1) {
    options.target_type.refuse("multiclass takes one target; choose it with data.targets");
  }

  // Only a single target has named classes, and a binary one only if its labels are not plainly yes and no.
  const TargetSurvey& first = surveys[0];
  const bool has_named_classes =
      type == TargetType::kMulticlass || (type == TargetType::kBinary && surveys.size() == 1 && !first.is_yes_or_no());
  std::vector<std::string> classes;
  if (has_named_classes) classes = first.classes(/*with_words=*/first.is_text() || first.numbers.empty());

  const bool were_given = static_cast<bool>(options.classes);
  options.classes.settle(classes);
  check_classes(options);
  if (has_named_classes && !were_given && first.is_text()) refuse_doubtful_classes(*options.classes, records);
}

TargetType type_of(const DataOptions& options) {
  if (*options.target_type == "binary") return TargetType::kBinary;
  return *options.target_type == "multiclass" ? TargetType::kMulticlass : TargetType::kRegression;
}

std::vector<double> target_values(const Labels& labels, const DataOptions& options, std::string* bad_cells) {
  std::vector<double> values(labels.numbers.size(), std::nan(""));
  std::vector<std::string> causes;
  for (size_t target = 0; target < values.size(); ++target) {
    try {
      values[target] = target_value(labels, target, options);
    } catch (const InputError& error) {
      causes.emplace_back(error.what());
    }
  }
  if (causes.empty()) return values;

  const bool none_known = std::ranges::all_of(values, [](double value) { return std::isnan(value); });
  if (bad_cells == nullptr || none_known) throw InputError("{}", causes[0]);
  *bad_cells = list_some(causes, 3) + "; the rest of the row can be used";
  return values;
}

}  // namespace lockstep::graph
