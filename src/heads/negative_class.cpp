#include "heads/negative_class.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/text.h"

namespace lockstep {
namespace {

/// The letters of a name in lower case, with nothing between its words.
std::string letters_of(const std::string& name) {
  std::string letters;
  for (const std::string& word : words_in_name(name)) letters += word;
  return letters;
}

/// Whether a name says that nothing was found, as "normal" and "no_tumour" do, or stands for a control.
bool sounds_negative(const std::string& name) {
  static const std::set<std::string> kWords{
      "absent",    "background", "benign",     "clean",     "control", "ctrl",     "dmso",     "false",
      "good",      "healthy",    "inactive",   "intact",    "mock",    "neg",      "negative", "no",
      "non",       "none",       "normal",     "not",       "ok",      "placebo",  "sham",     "scramble",
      "scrambled", "unaffected", "uninfected", "untreated", "vehicle", "wildtype", "without",  "wt"};
  const auto is_negative = [](const std::string& word) {
    return kWords.contains(word) || (word.ends_with('s') && kWords.contains(word.substr(0, word.size() - 1)));
  };
  return name.ends_with('-') || is_negative(letters_of(name)) || std::ranges::any_of(words_in_name(name), is_negative);
}

/// As "noncovid" denies "covid", and "not_normal" denies "normal".
bool denies(const std::string& name, const std::string& other) {
  return std::ranges::any_of(std::array{"no", "non", "not", "un"},
                             [&](const char* prefix) { return letters_of(name) == prefix + letters_of(other); });
}

}  // namespace

bool is_negative_beside(const std::string& name, const std::string& other) {
  if (denies(name, other)) return !sounds_negative(other);
  if (denies(other, name)) return sounds_negative(name);
  return sounds_negative(name) && !sounds_negative(other);
}

}  // namespace lockstep
