// Prints messages for the user on standard error. In a run of several ranks, only the first one prints.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep {
namespace console {

/// Silences this process until it prints an error. All ranks but the first are muted.
void mute();

/// The terminal's width in columns, or 0 if standard error is not a terminal.
int width();

/// Prints a line. Control characters, which file names may hold, are shown as '?'.
void print(std::string_view line);

/// Prints "error: " and the message, even on a muted rank.
void print_error(std::string_view message);

/// Shows `line` on a terminal until the next message or status replaces it.
void show_status(std::string_view line);

/// Prints "warning: " and the message, unless the same warning has been given already.
void warn(std::string message);

/// Every warning so far.
std::vector<std::string> warnings();

/// For a process that trains several runs, each of which records only its own.
void forget_warnings();

}  // namespace console

/// Formats and prints a line.
template <class... Args>
void say(fmt::format_string<Args...> format, Args&&... args) {
  console::print(fmt::format(format, std::forward<Args>(args)...));
}

/// Formats and prints a warning.
template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  console::warn(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace lockstep
