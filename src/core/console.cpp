#include "core/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <mutex>

namespace lockstep::console {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

struct Screen {
  std::mutex mutex;
  bool muted = false;
  std::string erase;  ///< What takes the status off the screen.
  std::vector<std::string> warnings;
};

Screen& screen() {
  static Screen instance;
  return instance;
}

void write(std::string text, bool is_status) {
  std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' ' && letter != '\n'; }, '?');
  const std::scoped_lock lock(screen().mutex);
  if (screen().muted) return;
  std::string erase(is_status ? kEraseLine : "");
  for (int64_t above = is_status ? std::ranges::count(text, '\n') : 0; above > 0; --above) erase += "\x1b[A\x1b[K";
  text.insert(0, std::exchange(screen().erase, erase));
  std::cerr << text;
}

}  // namespace

void mute() { screen().muted = true; }

int width() {
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

void print(std::string_view line) { write(std::string(line) + '\n', false); }

void print_error(std::string_view message) {
  screen().muted = false;
  print(fmt::format("error: {}", message));
}

void show_status(std::string_view line) {
  if (width() > 0) write(std::string(line), true);
}

void warn(std::string message) {
  if (std::ranges::count(warnings(), message) > 0) return;  // The models of an ensemble each read the data.
  print("warning: " + message);
  const std::scoped_lock lock(screen().mutex);
  screen().warnings.push_back(std::move(message));
}

std::vector<std::string> warnings() {
  const std::scoped_lock lock(screen().mutex);
  return screen().warnings;
}

}  // namespace lockstep::console
