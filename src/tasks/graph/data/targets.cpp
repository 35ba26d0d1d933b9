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

/// Whole numbers with more values than this are counts or scores.
constexpr size_t kMostNumberedClasses = 10;
constexpr size_t kMostClasses = 10'000;
constexpr double kLargestAmount = 1e30;  // Above this lie the codes that programs use for a missing value.

struct TargetSurvey {
  TargetSurvey(const std::vector<Record>& records, size_t target) {
    for (const Record& record : records) {
      const double number = record.labels.numbers[target];
      if (!record.problem.empty()) continue;
      if (record.labels.is_word(target)) {
        const std::string& word = record.labels.words[target];
        ++(truth_of(word) ? valued : worded);
        if (!truth_of(word) && !is_dressed_number(word)) ++named;
        if (words.size() <= kMostClasses) ++words[word];
      } else if (!std::isnan(number)) {
        ++valued;
        whole = whole && number == std::floor(number);
        if (numbers.size() <= kMostClasses) numbers.insert(number);
      }
    }
  }

  /// A few stray words among numbers do not count here; they are reported with their rows.
  [[nodiscard]] bool is_text() const { return named > valued || (numbers.empty() && named > 0 && !is_yes_or_no()); }

  [[nodiscard]] bool is_yes_or_no() const {
    const auto among = [&](double no) {
      return std::ranges::all_of(numbers, [&](double n) { return n == no || n == 1; });
    };
    return (among(0) || among(-1)) && 20 * worded <= valued;
  }

  [[nodiscard]] bool looks_like_classes() const {
    return is_text() ||
           (whole && !numbers.empty() && numbers.size() <= kMostNumberedClasses && 2 * numbers.size() <= valued);
  }

  /// Numbers in their order, then words in theirs; but of only two words, the rarer comes second, as the positive one.
  [[nodiscard]] std::vector<std::string> classes(bool with_words) const {
    std::vector<std::string> names;
    names.reserve(numbers.size() + words.size());
    for (const double number : numbers) names.push_back(fmt::to_string(number + 0.0));
    for (const auto& [word, count] : words) {
      if (with_words) names.push_back(word);
    }
    if (numbers.empty() && names.size() == 2 && words.at(names[0]) < words.at(names[1])) std::swap(names[0], names[1]);
    return names;
  }

  std::set<double> numbers;
  std::map<std::string, size_t> words;
  size_t valued = 0, worded = 0, named = 0;  ///< Cells that are values; that are not; and of those, plain text.
  bool whole = true;
};

/// With both 0 and -1, neither is plainly "no".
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
    if (record.labels.is_word(0))
      ++tallies.try_emplace(record.labels.words[0], 0, record.sample.name).first->second.count;
  }
  refuse_stray_classes(tallies);
}

std::string guess_type(const DataOptions& options, const std::vector<TargetSurvey>& surveys, bool class_numbers) {
  std::vector<std::string> binary, others;
  for (size_t i = 0; i < surveys.size(); ++i) {
    if (surveys[i].valued + surveys[i].worded > 0)
      (surveys[i].is_yes_or_no() ? binary : others).push_back(options.targets->at(i));
  }
  if (surveys.size() == 1 && options.classes && !options.classes->empty())
    return options.classes->size() == 2 ? "binary" : "multiclass";
  if (others.empty()) return "binary";
  if (surveys.size() == 1 && class_numbers) return surveys[0].numbers.size() == 2 ? "binary" : "multiclass";
  if (surveys.size() == 1 && surveys[0].looks_like_classes()) {
    const size_t classes = surveys[0].classes(surveys[0].is_text()).size();
    if (2 * classes > surveys[0].valued + surveys[0].worded) {
      throw InputError(
          "{} is text with {} values in {} rows, so it is neither classes nor amounts; if it is classes, set "
          "data.target_type=multiclass",
          others[0], classes, surveys[0].valued + surveys[0].worded);
    }
    if (!surveys[0].is_text() && classes > 2) {
      options.target_type.refuse(fmt::format(
          "{} has only the whole numbers {}, which may be classes or amounts. Set it to multiclass or to regression",
          others[0], list_some(surveys[0].classes(false), kMostNumberedClasses)));
    }
    return classes == 2 ? "binary" : "multiclass";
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
  if (type_of(options) == TargetType::kBinary && !classes.empty() && classes.size() != 2)
    options.target_type.refuse("a binary target has two values, but there are " + found);
  if (type_of(options) == TargetType::kMulticlass && (classes.size() < 2 || classes.size() > kMostClasses))
    options.target_type.refuse(
        fmt::format("a multiclass target has 2 to {} values, but there are {}", kMostClasses, found));
  if (!classes.empty() && (type_of(options) == TargetType::kRegression || options.targets->size() > 1))
    options.classes.refuse("only a single binary or multiclass target has named classes");
  if (std::set(classes.begin(), classes.end()).size() < classes.size()) options.classes.refuse("give each name once");
  if (!std::ranges::all_of(classes, is_utf8)) throw InputError("a class name is not UTF-8; save the file as CSV UTF-8");
}

double target_value(const Labels& labels, size_t target, const DataOptions& options) {
  const std::string& name = options.targets->at(target);
  if (type_of(options) == TargetType::kRegression) {
    if (std::abs(labels.numbers[target]) > kLargestAmount)
      throw InputError("{} is {}, and may be {} at most", name, labels.numbers[target], kLargestAmount);
    if (!labels.is_word(target)) return labels.numbers[target];
    if (const auto truth = truth_of(labels.words[target])) return *truth ? 1 : 0;
    throw InputError("{} is '{}', which is not a number", name, labels.words[target]);
  }
  const std::string text = labels.text(target);
  if (text.empty()) return std::nan("");
  const std::vector<std::string>& classes = *options.classes;
  if (classes.empty()) {
    if (const auto truth = truth_of(text)) return *truth ? 1 : 0;
    throw InputError("{} is '{}', which is not 0 or 1", name, text);
  }
  const auto found = std::ranges::find(classes, text);
  if (found == classes.end())
    throw InputError("{} is '{}', which is not a class; {}", name, text, suggest(text, classes));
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
  if (source.targets.size() != 1 || (!source.class_numbers && !TargetSurvey(source.records, 0).looks_like_classes()))
    return;
  for (Record& record : source.records) record.sample.stratum = record.labels.text(0);
}

void settle_targets(DataOptions& options, const Source& source, bool legacy) {
  const std::vector<Record>& records = source.records;
  std::vector<TargetSurvey> surveys;
  surveys.reserve(options.targets->size());
  for (size_t target = 0; target < options.targets->size(); ++target) surveys.emplace_back(records, target);
  if (surveys.empty()) options.targets.refuse("name at least one column");
  if (!source.class_numbers && !legacy) refuse_three_way_flags(options, surveys);
  if (!options.target_type) options.target_type.settle(guess_type(options, surveys, source.class_numbers));
  const TargetType type = type_of(options);
  if (type == TargetType::kMulticlass && surveys.size() > 1)
    options.target_type.refuse("multiclass takes one target; choose it with data.targets");
  const bool named = type == TargetType::kMulticlass ||
                     (type == TargetType::kBinary && surveys.size() == 1 && !surveys[0].is_yes_or_no());
  const bool were_given = static_cast<bool>(options.classes);
  options.classes.settle(named ? surveys[0].classes(surveys[0].is_text() || surveys[0].numbers.empty())
                               : std::vector<std::string>{});
  check_classes(options);
  if (named && !were_given && surveys[0].is_text()) refuse_doubtful_classes(*options.classes, records);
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

  if (bad_cells == nullptr || std::ranges::all_of(values, [](double value) { return std::isnan(value); }))
    throw InputError("{}", causes[0]);
  *bad_cells = list_some(causes, 3) + "; the rest of the row can be used";
  return values;
}

}  // namespace lockstep::graph
