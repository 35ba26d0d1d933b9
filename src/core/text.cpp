#include "core/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <span>

namespace lockstep {
namespace {

/// The fewest insertions, deletions, substitutions and swaps of neighbours that turn `a` into `b`.
size_t edit_distance(std::string_view a, std::string_view b) {
  // cost[i][j] is the distance between the first i letters of a and the first j letters of b.
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }

      const size_t deletion = cost[i - 1][j] + 1;
      const size_t insertion = cost[i][j - 1] + 1;
      const size_t substitution = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({deletion, insertion, substitution});

      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

}  // namespace

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

std::vector<std::string> split_words(std::string_view text, std::string_view separators) {
  std::vector<std::string> words;
  size_t begin = text.find_first_not_of(separators);
  while (begin != std::string_view::npos) {
    const size_t end = text.find_first_of(separators, begin);
    words.emplace_back(text.substr(begin, end - begin));
    begin = text.find_first_not_of(separators, end);
  }
  return words;
}

std::string first_line(std::string_view text) { return split_words(text, "\n").at(0); }

std::vector<std::string> words_in_name(std::string_view name) {
  std::vector<std::string> words;
  unsigned char before = ' ';
  for (const unsigned char letter : name) {
    if (std::isalpha(letter) != 0) {
      const bool camel_case_break = std::islower(before) != 0 && std::isupper(letter) != 0;
      if (std::isalpha(before) == 0 || camel_case_break) words.emplace_back();
      words.back() += static_cast<char>(std::tolower(letter));
    }
    before = letter;
  }
  return words;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

std::string expand_home(const std::string& path) {
  const char* home = std::getenv("HOME");
  const bool starts_at_home = path == "~" || path.starts_with("~/");
  if (home == nullptr || !starts_at_home) return path;
  return home + path.substr(1);
}

std::optional<std::string> nearest(std::string_view name, const std::vector<std::string>& candidates) {
  const size_t most_edits = std::max<size_t>(1, name.size() / 3);

  std::optional<std::string> best;
  size_t least = most_edits + 1;
  for (const std::string& candidate : candidates) {
    const size_t distance = edit_distance(lowercase(name), lowercase(candidate));
    if (distance < least) {
      least = distance;
      best = candidate;
    }
  }
  return best;
}

std::string suggest(std::string_view name, const std::vector<std::string>& candidates) {
  if (const auto near = nearest(name, candidates)) return fmt::format("did you mean '{}'?", *near);
  return "choose from " + list_some(candidates, /*most=*/24);
}

std::string list_some(const std::vector<std::string>& items, size_t most) {
  const std::string shown = fmt::format("{}", fmt::join(std::span(items).first(std::min(most, items.size())), ", "));
  return items.size() > most ? fmt::format("{} and {} more", shown, items.size() - most) : shown;
}

std::string counted(int64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  if (plural.empty()) return fmt::format("{} {}s", fmt::group_digits(count), noun);
  return fmt::format("{} {}", fmt::group_digits(count), plural);
}

std::string format_seconds(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m {:02}s", whole / 60, whole % 60);
  return fmt::format("{}h {:02}m", whole / 3600, whole / 60 % 60);
}

}  // namespace lockstep
