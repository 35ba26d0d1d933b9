#include "core/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <mutex>

namespace lockstep::console {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr std::string_view kEraseLineAbove = "\x1b[A\x1b[K";

struct Screen {
  std::mutex mutex;
  bool muted = false;
  std::string erase;  ///< The escape codes that remove the current status, if one is shown.
  std::vector<std::string> warnings;
};

Screen& screen() {
  static Screen instance;
  return instance;
}

/// The escape codes that remove `status` from the terminal, when the cursor is at its end.
std::string codes_to_erase(const std::string& status) {
  std::string codes(kEraseLine);
  for (int64_t above = std::ranges::count(status, '\n'); above > 0; --above) codes += kEraseLineAbove;
  return codes;
}

/// Removes the current status and prints `text`. If the text is itself a status, the next call removes it.
void write(std::string text, bool is_status) {
  std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' ' && letter != '\n'; }, '?');

  const std::scoped_lock lock(screen().mutex);
  if (screen().muted) return;
  std::cerr << screen().erase + text;
  screen().erase = is_status ? codes_to_erase(text) : "";
}

}  // namespace

void mute() { screen().muted = true; }

int width() {
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

void print(std::string_view line) { write(std::string(line) + '\n', /*is_status=*/false); }

void print_error(std::string_view message) {
  screen().muted = false;
  print(fmt::format("error: {}", message));
}

void show_status(std::string_view line) {
  if (width() > 0) write(std::string(line), /*is_status=*/true);
}

void warn(std::string message) {
  // Each model of an ensemble reads the data, and would repeat its warnings.
  if (std::ranges::count(warnings(), message) > 0) return;

  print("warning: " + message);
  const std::scoped_lock lock(screen().mutex);
  screen().warnings.push_back(std::move(message));
}

std::vector<std::string> warnings() {
  const std::scoped_lock lock(screen().mutex);
  return screen().warnings;
}

void forget_warnings() {
  const std::scoped_lock lock(screen().mutex);
  screen().warnings.clear();
}

}  // namespace lockstep::console
