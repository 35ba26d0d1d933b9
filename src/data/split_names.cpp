#include "data/split_names.h"

#include <fmt/ranges.h>

#include <map>
#include <set>

#include "core/text.h"

namespace lockstep {
namespace {

std::optional<Split> split_of_word(std::string word) {
  using enum Split;
  static const std::map<std::string, Split> kWords{
      {"train", kTrain},    {"training", kTrain}, {"trainval", kTrain}, {"val", kVal},      {"valid", kVal},
      {"validation", kVal}, {"validate", kVal},   {"dev", kVal},        {"devel", kVal},    {"minival", kVal},
      {"eval", kVal},       {"evaluation", kVal}, {"test", kTest},      {"testing", kTest}, {"testdev", kTest},
      {"minitest", kTest},  {"holdout", kTest},   {"heldout", kTest},   {"unseen", kTest}};

  for (const std::string_view ending : {"set", "data", "split", "images", "imgs", "labels"}) {
    if (word.ends_with(ending)) word.erase(word.size() - ending.size());
  }

  const auto found = kWords.find(word);
  return found == kWords.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::optional<Split> split_named(std::string_view text) {
  const std::string word = fmt::format("{}", fmt::join(split_words(lowercase(text), " _-"), ""));
  return word == "t10k" ? Split::kTest : split_of_word(word);
}

std::optional<Split> split_in_name(std::string_view name) {
  if (lowercase(name).find("t10k") != std::string::npos) return Split::kTest;  // MNIST's.

  std::set<Split> named;
  const std::vector<std::string> words = words_in_name(name);
  for (size_t i = 0; i < words.size(); ++i) {
    const bool followed_by_out = i + 1 < words.size() && words[i + 1] == "out";  // As in "hold_out".
    const std::string word = followed_by_out ? words[i] + "out" : words[i];
    if (const auto split = split_of_word(word)) named.insert(*split);
  }

  const bool train = named.contains(Split::kTrain);
  const bool test = named.contains(Split::kTest);
  if (named.empty() || (train && test)) return std::nullopt;
  if (train) return Split::kTrain;
  return test ? Split::kTest : Split::kVal;
}

std::optional<Split> split_in_path(const fs::path& path) {
  std::optional<Split> split;
  for (const fs::path& part : path) {
    if (const auto named = split_in_name(part.native())) split = named;
  }
  return split;
}

}  // namespace lockstep
