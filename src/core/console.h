// Messages for the person watching, on standard error. Of several ranks, only the first speaks.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep {
namespace console {

void mute();

/// The terminal's width in columns, or 0 if standard error is not a terminal.
int width();

/// Prints a line. Control characters, which file names may hold, are shown as '?'.
void print(std::string_view line);

/// Prints even on a muted rank.
void print_error(std::string_view message);

/// Shows `line` on a terminal until the next message or status replaces it.
void show_status(std::string_view line);

void warn(std::string message);

/// Every warning so far.
std::vector<std::string> warnings();

}  // namespace console

template <class... Args>
void say(fmt::format_string<Args...> format, Args&&... args) {
  console::print(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  console::warn(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace lockstep
