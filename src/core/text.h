// Small helpers that parse text and word messages.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

std::string lowercase(std::string_view text);

/// The non-empty pieces of `text` between any of the `separators`.
std::vector<std::string> split_words(std::string_view text, std::string_view separators);

/// The first line that is not empty, of which there must be one. It shortens a library's error message.
std::string first_line(std::string_view text);

/// The words of a name, in lower case and without digits: "valImages_2017" has "val" and "images".
std::vector<std::string> words_in_name(std::string_view name);

/// `text` without the mark that some editors put at the start of a UTF-8 file.
std::string_view without_byte_order_mark(std::string_view text);

/// `path` with the home folder in place of a leading `~`.
std::string expand_home(const std::string& path);

/// The number that is the whole of `text`, if it is one.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);

  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

/// The candidate that `name` most looks like a misspelling of, if any does.
std::optional<std::string> nearest(std::string_view name, const std::vector<std::string>& candidates);

/// Advice for an unknown name: "did you mean 'x'?" when a candidate is near, else "choose from x, y, z".
std::string suggest(std::string_view name, const std::vector<std::string>& candidates);

/// Lists at most `most` items and counts the rest: "a, b, c and 7 more".
std::string list_some(const std::vector<std::string>& items, size_t most);

/// A count with its noun: "1 image", "60,000 images". The plural defaults to the noun and an s.
std::string counted(int64_t count, std::string_view noun, std::string_view plural = {});

/// A duration for people: "42s", "3m 05s", "2h 10m".
std::string format_seconds(double seconds);

}  // namespace lockstep
