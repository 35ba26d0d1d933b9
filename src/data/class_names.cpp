#include "data/class_names.h"

#include <fmt/ranges.h>

#include <set>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"

namespace lockstep {

void check_class_names(const Scope& place, const Auto<std::vector<std::string>>& classes, size_t least) {
  if (!classes) return;

  const size_t distinct = std::set(classes->begin(), classes->end()).size();
  if (distinct < least || distinct < classes->size()) {
    place.complain(fmt::format("give at least {}, each once", least == 1 ? "one name" : "two names"));
  }
}

std::string plain_spelling(const std::string& name) {
  return fmt::format("{}", fmt::join(split_words(lowercase(name), " _-"), ""));
}

void warn_of_absent_classes(const std::vector<std::string>& classes, const std::vector<int64_t>& counts) {
  std::vector<std::string> absent;
  for (size_t k = 0; k < classes.size(); ++k) {
    if (counts[k] == 0) absent.push_back(classes[k]);
  }
  if (!absent.empty()) warn("no training sample has the class {}", list_some(absent, 8));
}

void refuse_misspelt_classes(const std::vector<std::string>& classes) {
  std::map<std::string, std::string> by_spelling;
  for (const std::string& name : classes) {
    // A sign, as in "-1" or in "HER2-", is part of a name. So is the case of a single letter.
    if (name.size() == 1 || name.starts_with('-') || name.ends_with('-')) continue;

    const auto [other, is_new] = by_spelling.try_emplace(plain_spelling(name), name);
    const bool has_letters = std::ranges::any_of(name, [](unsigned char letter) { return std::isalpha(letter) != 0; });
    if (is_new || !has_letters) continue;

    throw InputError(
        "'{}' and '{}' may be one class or two. If they are one, rename one of them; if they are two, list all the "
        "classes in data.classes",
        other->second, name);
  }
}

void refuse_stray_classes(const std::map<std::string, ClassTally>& tallies) {
  constexpr int64_t kCommon = 5;  // A class with at least this many rows is common.
  std::vector<std::string> common;
  std::vector<std::string> strays;
  for (const auto& [name, tally] : tallies) {
    if (tally.count > 1 && tally.count < kCommon) return;  // The set has rare classes by nature.
    if (tally.count == 1) {
      strays.push_back(name);
    } else {
      common.push_back(name);
    }
  }
  if (strays.empty() || common.size() < std::max<size_t>(2, strays.size())) return;

  throw InputError(
      "{}: only this row has the class '{}', so it may be a slip; {}\nCorrect the cell or, if it is a class, list all "
      "the classes in data.classes",
      tallies.at(strays[0]).first_place, strays[0], suggest(strays[0], common));
}

}  // namespace lockstep
