#include "heads/negative_class.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/text.h"

namespace lockstep {
namespace {

/// How surely a name stands for the negative class. A wild type or a vehicle is a control, unless the other class is.
enum class Negativity : uint8_t { kNone, kLikely, kSure };

/// The letters of a name in lower case, with nothing between its words.
std::string letters_of(const std::string& name) {
  std::string letters;
  for (const std::string& word : words_in_name(name)) letters += word;
  return letters;
}

Negativity negativity_of(const std::string& name) {
  static const std::set<std::string> kSure{
      "absent",  "background", "benign", "control",  "controls",   "ctrl",       "false",     "good",
      "healthy", "inactive",   "neg",    "negative", "negatives",  "no",         "non",       "none",
      "normal",  "normals",    "not",    "ok",       "unaffected", "uninfected", "untreated", "without"};
  static const std::set<std::string> kLikely{"clean", "dmso",    "intact", "mock",     "placebo", "scrambled",
                                             "sham",  "vehicle", "wild",   "wildtype", "wt"};
  const auto has_one_of = [words = words_in_name(name)](const std::set<std::string>& some) {
    return std::ranges::any_of(words, [&](const std::string& word) { return some.contains(word); });
  };

  if (has_one_of(kSure)) return Negativity::kSure;
  return has_one_of(kLikely) || name.ends_with('-') ? Negativity::kLikely : Negativity::kNone;
}

/// As "noncovid" denies "covid", and "undamaged" denies "damaged". "unsafe" is a finding of its own.
bool denies(const std::string& denial, const std::string& denied) {
  const std::string letters = letters_of(denied);
  const auto has_prefix = [&](const char* prefix) { return letters_of(denial) == prefix + letters; };
  return std::ranges::any_of(std::array{"no", "non", "not"}, has_prefix) ||
         (letters.ends_with("ed") && has_prefix("un"));
}

}  // namespace

bool is_negative_beside(const std::string& name, const std::string& other) {
  if (denies(/*denial=*/name, /*denied=*/other)) return negativity_of(other) != Negativity::kSure;
  if (denies(/*denial=*/other, /*denied=*/name)) return negativity_of(name) == Negativity::kSure;
  return negativity_of(name) > negativity_of(other);
}

}  // namespace lockstep
